"""`Redact`: which values an agent keeps from models, embeddings, memory and logs."""

import logging
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from weakref import WeakSet

from cachetools import LRUCache

from ..core.errors import ConfigurationError
from ..core.plain import to_json
from ..core.redacting import Span, Vault, each_text, vault_in_force
from ..state.middleware import Middleware, Proceed, ToolCall
from ..state.records import failed
from ..state.run import Run, log
from . import sensitive

#: In the order in which they are looked for: an ID number may pass as a card, and a card's end as a phone.
KINDS = ("email", "iban", "cn_id", "card", "phone")

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,39}")
# Each character stays one character, so that what is found in the folded text has its place in the real one.
_FOLDED = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_FOLDED |= dict.fromkeys(map(ord, "\t\u00a0\u2009\u200b\u202f\u3000"), ord(" "))
_FOLDED |= dict.fromkeys(map(ord, "\u2010\u2011\u2012\u2013\u2014\u2212"), ord("-"))
_JSON_ESCAPE = re.compile(r"\\[nrt]")

_alive: WeakSet["Redact"] = WeakSet()


class Redact(Middleware):
    """Keeps card numbers and the like from models, triage, summaries, embeddings, memory and logs.

        agent.use(Redact("card", "iban", "cn_id", "phone", "email", patterns={"member": r"M\\d{8}"}))

    A model reads and writes `[CARD_1]`; tools, rules, approvers and the customer get the real value. With no
    arguments it looks for all five kinds. A phone number without a country code is looked for in `regions`.
    """

    needs_event_loop = False
    may_add_personal_data = False

    def __init__(
        self,
        *kinds: str,
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
        regions: Sequence[str] = ("US", "CN", "GB"),
    ) -> None:
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise ConfigurationError(
                f"Redact does not know {unknown[0]!r}. It knows {', '.join(KINDS)}; others are `patterns`."
            )
        if not isinstance(patterns, Mapping | None):
            raise ConfigurationError("`patterns` must be a dict from a name to a regular expression.")
        self._patterns = {_label(name): _compiled(name, given) for name, given in (patterns or {}).items()}
        finders: dict[str, Callable[[str], sensitive.Found]] = {
            "email": sensitive.emails,
            "iban": sensitive.ibans,
            "cn_id": sensitive.cn_ids,
            "card": sensitive.cards,
            "phone": partial(sensitive.phones, regions=_checked_regions(regions)),
        }
        wanted = kinds if kinds or patterns else KINDS
        self._finders = {kind.upper(): finders[kind] for kind in KINDS if kind in wanted}
        self._unfilled = re.compile(rf"\[(?:{'|'.join([*self._patterns, *self._finders])})(?:_\d+)?\]")
        # A conversation is read again for each call of a model. The key is a hash, so no text is kept.
        self._found: LRUCache[tuple[int, int], list[Span]] = LRUCache(50_000)
        self._lock = threading.Lock()
        _alive.add(self)

    def find_sensitive(self, text: str) -> list[Span]:
        """Where the values are in a text."""
        key = (hash(text), len(text))
        with self._lock:
            spans = self._found.get(key)
        if spans is None:
            spans = self._search(text)
            with self._lock:
                self._found[key] = spans
        return spans

    def _search(self, text: str) -> list[Span]:
        folded = _JSON_ESCAPE.sub("\n\n", text.translate(_FOLDED))
        candidates = [
            Span(*found.span(), label, needs_context=not pattern.fullmatch(found[0]))
            for label, pattern in self._patterns.items()
            for form in dict.fromkeys((text, folded))
            for found in pattern.finditer(form)
            if found[0]
        ]
        candidates += [Span(*at, label) for label, find in self._finders.items() for at in find(folded)]
        taken = bytearray(len(text))
        spans = []
        for span in candidates:
            if not any(taken[span.start : span.end]):
                taken[span.start : span.end] = b"\1" * (span.end - span.start)
                spans.append(span)
        return sorted(spans)

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> object:
        """A tool is never given a placeholder, such as one from a memory, in place of a value."""
        vault = vault_in_force.get()
        arguments = each_text(call.tool_input, vault.reveal) if vault else call.tool_input
        unfilled = self._unfilled.search(to_json(arguments))
        if unfilled and unfilled[0] not in run.input:
            problem = f"{unfilled[0]} stands for no value of this conversation. Ask the user for the value."
            return failed(call.name, problem, "invalid")
        return await proceed(call.replace(tool_input=arguments))


def _label(name: object) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ConfigurationError(
            f"A pattern's name must be one word of ASCII letters or digits; got {name!r}."
        )
    return name.upper()


def _compiled(name: str, pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        matches_nothing = compiled.fullmatch("")
    except (re.error, TypeError) as error:
        raise ConfigurationError(f"The pattern {name!r} is not a regular expression: {error}.") from None
    if matches_nothing:
        raise ConfigurationError(f"The pattern {name!r} matches empty text.")
    return compiled


def _checked_regions(regions: Sequence[str]) -> list[str]:
    from phonenumbers import SUPPORTED_REGIONS

    codes = [regions] if isinstance(regions, str) else list(regions)
    if unknown := [code for code in codes if code not in SUPPORTED_REGIONS]:
        raise ConfigurationError(f"`regions` takes country codes such as 'CN'; got {unknown[0]!r}.")
    return codes


def _mask_log_record(record: logging.LogRecord) -> bool:
    """Errors are also logged after their run has ended, so each line passes every `Redact` of the process."""
    if _alive:
        vault = vault_in_force.get() or Vault(list(_alive))
        record.msg = vault.mask(record.getMessage())
        record.args = ()
        if record.exc_info:
            record.exc_text = vault.mask(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
    return True


log.addFilter(_mask_log_record)
