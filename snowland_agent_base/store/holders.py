"""Who holds a lease. A token names its process, so that others on the same host see its death at once.

This needs Linux's /proc. Elsewhere, and from other hosts or containers, a lease simply lapses.
"""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from ..core.plain import new_id


def _state_and_start(pid: int) -> tuple[str, str]:
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
    return fields[0], fields[19]


@lru_cache(maxsize=1)
def _process(pid: int) -> tuple[str, str, str]:
    """The space in which this pid has its meaning, the pid, and the start time that tells reuses apart."""
    alone = (new_id(), str(pid), "")  # A space that no other process shares.
    try:
        if os.readlink("/proc/self") != str(pid):  # /proc belongs to another namespace.
            return alone
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        space = f"{boot} {os.uname().nodename} {os.readlink('/proc/self/ns/pid')}"
        return hashlib.sha256(os.fsencode(space)).hexdigest()[:16], str(pid), _state_and_start(pid)[1]
    except (OSError, IndexError):
        return alone


def new_token() -> str:
    return ".".join((*_process(os.getpid()), new_id()))


def is_ours(token: str) -> bool:
    return tuple(token.split(".")[:3]) == _process(os.getpid())


def has_died(token: str) -> bool:
    """True only if that is certain."""
    parts = token.split(".")
    here = _process(os.getpid())
    if len(parts) != 4 or parts[0] != here[0] or is_ours(token):
        return False
    try:
        os.kill(int(parts[1]), 0)  # Sends nothing. /proc alone may hide other users' processes.
        state, start = _state_and_start(int(parts[1]))
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return state in "ZX" or start != parts[2]
