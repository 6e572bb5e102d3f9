"""Our events, as the caller may see them, in AG-UI's words."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ag

from ....core.plain import JsonObject, new_id, to_json
from ....state.records import WriteRecord

_WAITING = ("awaiting_customer", "awaiting_approval")
_CUSTOM = ("approval", "decision", "write", "handoff")


class Translator:
    """`shown` is the client's own history. A call in it is not begun again, and gets only one result."""

    def __init__(self, shown: Sequence[ag.Message]) -> None:
        answers = [each for each in shown if isinstance(each, ag.AssistantMessage)]
        self._begun = {call.id for each in answers for call in each.tool_calls or ()}
        self._ended = {each.tool_call_id for each in shown if isinstance(each, ag.ToolMessage)}
        self._message_id: str | None = None

    def translate(self, event: JsonObject) -> Iterator[ag.BaseEvent]:
        kind = event["type"]
        if kind == "token":
            yield from self._text(event["text"])
        elif kind in ("retract", "answer", "end"):
            yield from self._end_of_text()
        elif kind == "action" and event["id"] not in self._begun:
            self._begun.add(event["id"])
            yield ag.ToolCallStartEvent(tool_call_id=event["id"], tool_call_name=event["tool"])
            yield ag.ToolCallArgsEvent(tool_call_id=event["id"], delta=to_json(event.get("tool_input", {})))
            yield ag.ToolCallEndEvent(tool_call_id=event["id"])
        elif kind == "observation":
            yield from self._result(event["id"], event["observation"])
        elif kind in _CUSTOM:
            yield ag.CustomEvent(name=f"snowland:{kind}", value=event)

    def say(self, text: str) -> Iterator[ag.BaseEvent]:
        yield from self._text(text)
        yield from self._end_of_text()

    def settle(self, writes: Sequence[WriteRecord]) -> Iterator[ag.BaseEvent]:
        """Results for the calls that were decided outside the client's own runs."""
        for write in writes:
            if write["status"] not in _WAITING:
                verdict = {
                    "success": write["status"] == "done",
                    "name": write["tool"],
                    "status": write["status"],
                }
                yield from self._result(write["id"], verdict)

    def _text(self, text: str) -> Iterator[ag.BaseEvent]:
        if not text:
            return
        if self._message_id is None:
            self._message_id = new_id()
            yield ag.TextMessageStartEvent(message_id=self._message_id, role="assistant")
        yield ag.TextMessageContentEvent(message_id=self._message_id, delta=text)

    def _end_of_text(self) -> Iterator[ag.BaseEvent]:
        if self._message_id is not None:
            yield ag.TextMessageEndEvent(message_id=self._message_id)
            self._message_id = None

    def _result(self, call_id: str, outcome: object) -> Iterator[ag.BaseEvent]:
        if call_id in self._begun and call_id not in self._ended:
            self._ended.add(call_id)
            yield ag.ToolCallResultEvent(
                message_id=new_id(), tool_call_id=call_id, content=to_json(outcome), role="tool"
            )
