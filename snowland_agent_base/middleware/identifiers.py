"""A guard against identifiers that the model made up."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..core.plain import to_json
from ..core.text import normalize
from ..decision.briefing import Briefed
from ..state.middleware import Middleware, Proceed, ToolCall
from ..state.records import failed
from ..state.run import Run
from ..tools import WRITING
from ..writes.policy import required_approval

_NAMES_AN_IDENTIFIER = re.compile(
    r"(^|_)(ids?|no|number|order|account|iban|sku|email)$|[a-z]Ids?$|(号|订单|账户)$"
)
_ONE_WORD_WITH_A_DIGIT = re.compile(r"#?[\w@.+-]*\d[\w@.+-]*", re.ASCII)
_AMOUNT_OR_DATE = re.compile(r"[+-]?(\d{1,4}|\d+\.\d+)|\d{4}-\d\d(-\d\d)?")


class IdentifierGuard(Middleware):
    """Refuse a writing call whose identifier nobody gave: not the user, the context, a memory or a tool.

    An identifier is an argument named like one (`order_id`, `account`), or one word with a digit in it that
    is neither an amount nor a date. `fields` names the arguments to check instead. The model is told to
    ask. This shows that an identifier was mentioned, not that it is this user's: tools must check that.
    """

    needs_event_loop = False
    may_add_personal_data = False

    def __init__(self, fields: Iterable[str] | None = None) -> None:
        self.fields = None if fields is None else {fields} if isinstance(fields, str) else set(fields)

    async def tool(self, run: Run, call: ToolCall, proceed: Proceed) -> Any:
        if call.approved or call.effect == "read" or run.turn.plan is not None:
            return await proceed(call)
        if call.effect in WRITING or await required_approval(run, call.name, call.tool_input):
            for name, value in self._identifiers("", call.tool_input):
                if not _was_given(run, call.name, value):
                    return failed(
                        call.name,
                        f"{name} {value!r} appears nowhere in the conversation, so nothing was done. "
                        "Do not guess it: ask the user.",
                        "invalid",
                    )
        return await proceed(call)

    def _identifiers(self, name: str, value: Any) -> Iterator[tuple[str, str]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._identifiers(key, item)
        elif isinstance(value, list):
            for item in value:
                yield from self._identifiers(name, item)
        elif type(value) in (str, int) and value != "" and self._is_identifier(name, value):
            yield name, str(value)

    def _is_identifier(self, name: str, value: str | int) -> bool:
        if self.fields is not None:
            return name in self.fields
        if _NAMES_AN_IDENTIFIER.search(name):
            return True
        text = normalize(value) if isinstance(value, str) else ""
        return bool(_ONE_WORD_WITH_A_DIGIT.fullmatch(text)) and not _AMOUNT_OR_DATE.fullmatch(text)


def _was_given(run: Run, tool: str, value: str) -> bool:
    wanted = re.compile(rf"(?<![a-z0-9]){re.escape(normalize(value).lstrip('#'))}(?![a-z0-9])")

    def mentions(text: str) -> bool:
        return wanted.search(normalize(text.replace("\\n", " "))) is not None

    known = run.config.tools.everything().get(tool)
    if any(
        map(mentions, (to_json([run.user_id, run.context]), _fixed_values(known.parameters if known else {})))
    ):
        return True
    for each in run.lineage():
        briefed = each.local(Briefed)
        if mentions(f"{briefed.recalled} {briefed.added} {each.variables}"):
            return True
        for message in each.messages:
            # A sub-agent's "user" is a model; and a result may merely echo what the model passed in.
            trusted = message["role"] == "tool" or (message["role"] != "assistant" and each.parent is None)
            if trusted and mentions(message["content"]) and not mentions(to_json(message.get("tool_input"))):
                return True
    return False


def _fixed_values(schema: Any) -> str:
    """The choices and defaults that a schema itself offers."""
    if isinstance(schema, list):
        return " ".join(map(_fixed_values, schema))
    if not isinstance(schema, dict):
        return ""
    fixed = [schema[key] for key in ("enum", "const", "default") if key in schema]
    return f"{to_json(fixed)} {_fixed_values(list(schema.values()))}"
