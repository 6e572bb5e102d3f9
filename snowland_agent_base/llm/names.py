"""Tool names as providers accept them."""

import hashlib
import re
from functools import lru_cache

_SAFE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_UNSAFE_RUN = re.compile(r"[^A-Za-z0-9_-]+")
_RESERVED = frozenset({"search"})  # DashScope keeps this name for its own tool.


@lru_cache(maxsize=4096)
def wire_name(name: str) -> str:
    """`name` if every provider takes it; else what is left of it in ASCII, and a hash to keep it distinct."""
    if _SAFE.fullmatch(name) and name not in _RESERVED:
        return name
    stem = _UNSAFE_RUN.sub("_", name).strip("_-")
    if not stem[:1].isalpha():
        stem = f"tool_{stem}".rstrip("_")
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:8]
    return f"{stem[:55]}_{digest}"
