"""Handing a thread to a person, and back.

The thread and the queue share no transaction. A thread joins the queue before it is stored as a person's,
and leaves it afterwards, so that no crash strands a customer whom neither the agent nor staff will answer.
"""

import time
from typing import cast

from ..core import waiting
from ..core.errors import HandoffError, InputError, ToolError
from ..core.text import excerpt, storable
from ..messages import tool_message
from ..state.config import Config
from ..state.run import Run, current_run
from ..state.store import Session
from ..state.thread import Bot, Human, Note
from ..store.handoffs import HandoffRecord, HandoffTable
from ..tools import tool
from .threads import announce, ledger_of

MAX_REASON_CHARACTERS = 2_000
#: When the handoff began that was last handed back.
_HANDED_BACK = Note[float]("handed_back")


@tool(effect="read", name="hand_off", retries=1)
def hand_off_tool(reason: str = "") -> str:
    """Pass the conversation to a human colleague, when the user asks for one or you cannot help.

    Args:
        reason: What the colleague needs to know, in one sentence.
    """
    run = current_run()
    if run is None:
        raise ToolError("There is no conversation to hand off.")
    by = "model" if run.turn.plan is None else "rule"
    waiting.finish(hand_off_in(run, reason or None, by))
    return "A colleague has the conversation now."


async def hand_off_in(run: Run, reason: str | None, by: str) -> None:
    """From within a turn, which stores the thread when it ends."""
    if await _queue(run.session, reason, by):
        run.emit("handoff", reason=reason, by=by)


async def hand_off(config: Config, session: Session, reason: str | None, by: str | None) -> HandoffRecord:
    if await _queue(session, reason, by):
        await announce(config, session, "handoff", reason=reason, by=by)
    return await _record(session)


async def _queue(session: Session, reason: str | None, by: str | None) -> bool:
    """False if a person has the thread already."""
    thread = session.thread
    if reason is not None:
        reason = excerpt(reason, MAX_REASON_CHARACTERS)
    await session.io(_table(session).open, thread.id, thread.user_id, reason, by)
    if isinstance(thread.handler, Human):
        return False
    thread.handler = Human(reason, time.time())
    return True


async def take(config: Config, session: Session, staff: str, force: bool) -> HandoffRecord:
    record = await hand_off(config, session, None, staff)
    if record["taken_by"] == staff:
        return record
    if record["taken_by"] is not None and not force:
        raise HandoffError(f"{record['taken_by']} has already taken this conversation.")
    await session.io(_table(session).take, session.thread.id, staff)
    await announce(config, session, "taken", by=staff)
    return await _record(session)


async def post(config: Config, session: Session, text: str, author: str) -> None:
    thread = session.thread
    if isinstance(thread.handler, Human) and (await _record(session))["taken_by"] is None:
        await take(config, session, author, force=False)
    thread.messages.append({"role": "assistant", "content": text, "author": author})
    await announce(config, session, "post", text=text, author=author)


async def hand_back(config: Config, session: Session, note: str | None, by: str | None) -> None:
    """Handing back a thread that the agent has already changes nothing, so a repeat is harmless."""
    thread = session.thread
    if isinstance(thread.handler, Human):
        thread.handler = Bot()
        if record := await session.io(_table(session).get, thread.id):
            _HANDED_BACK.write(thread, record["since"])
        report = (
            "A human colleague had this conversation, wrote the replies since the handoff, "
            "and has now handed it back to you."
        )
        if note:
            report += f" Their note, which the user has not seen: {note}"
        thread.messages.append(tool_message(report, hand_off_tool.name))
        await announce(config, session, "hand_back", by=by)
    await session.io(_table(session).close, thread.id)


async def finish_interrupted(config: Config, session: Session) -> None:
    """A worker died between the queue and the thread, on the way to staff or on the way back."""
    thread = session.thread
    record = await session.io(_table(session).get, thread.id)
    if record is None or record["status"] == "closed" or isinstance(thread.handler, Human):
        return
    if _HANDED_BACK.read(thread) == record["since"]:
        await session.io(_table(session).close, thread.id)
    else:
        await hand_off(config, session, record["reason"], record["by"])


def checked_remark(text: object, name: str) -> str | None:
    if not isinstance(text, str | None) or len(text or "") > MAX_REASON_CHARACTERS:
        raise InputError(f"`{name}` must be text of at most {MAX_REASON_CHARACTERS:,} characters.")
    return text and storable(text)


def _table(session: Session) -> HandoffTable:
    return ledger_of(session.store).handoffs


async def _record(session: Session) -> HandoffRecord:
    return cast(HandoffRecord, await session.io(_table(session).get, session.thread.id))
