"""The ways into a thread. Each takes its lease, tidies up after earlier runs, and then serves a turn."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from ..core import waiting
from ..core.errors import Aborted, InputError, SnowlandError, ThreadAccessError, ThreadBusyError
from ..core.plain import Json
from ..messages import Message
from ..state.config import Config
from ..state.records import Result
from ..state.run import Mode, Run
from ..state.store import Opening, Session, Store, Vote
from ..state.thread import Thread
from ..state.turn import Turn
from ..writes import approvals, questions
from . import consent, recovery, turns
from .channel import Channel
from .recovery import Unfinished


class RepeatedRunError(SnowlandError):
    """The thread has had a run with this id before. It `is_open` if it has not ended."""

    def __init__(self, run_id: str, *, is_open: bool) -> None:
        super().__init__(f"Run {run_id!r} has been started before.")
        self.is_open = is_open


@dataclass(frozen=True, slots=True)
class Request:
    """A checked message. `history` replaces the thread's messages before it is answered."""

    turn: Turn
    thread_id: str | None
    user_id: str | None
    history: list[Message] | None = None
    #: Stores the attachments, once the thread is known to be the user's.
    intake: Callable[[Session], Awaitable[None]] | None = None
    #: Its caller chose the turn's id, and may send it again.
    runs_once: bool = False


@dataclass(frozen=True, slots=True)
class Entries:
    """One agent's loop on one store."""

    config: Config
    store: Store

    async def answer(self, request: Request, channel: Channel | None = None) -> Result:
        """Answer a message, and then whatever the stream's reader has queued behind it."""
        turn = request.turn
        patience = self.config.agent.thread_wait_seconds
        abort = channel.abort if channel else None
        try:
            session = await self.store.open(Opening(request.thread_id, request.user_id, patience, abort))
        except Aborted:  # It was aborted while it waited, so it leaves the thread untouched.
            turn.move_to("decide")
            async with self.store.detached(request.thread_id, request.user_id, recorded=True) as session:
                return await self._complete(session, turn, channel)
        async with session:
            thread = session.thread
            _check_owner(thread, request.user_id)
            if request.runs_once:
                await _refuse_repeat(session, turn.id)
            if request.intake is not None:
                await request.intake(session)
            if turn.button is not None:
                consent.check_button(thread, turn.button)
            if request.history is not None:
                thread.replace_history(request.history)
            if thread.turns or thread.unknown_effect_ids or thread.receipts:
                for left in await recovery.catch_up(self.config, session):
                    await recovery.close(self.config, session, left)
            await self._answer_late_steering(session)
            result = await self._complete(session, turn, channel)
            while channel and (text := channel.next_message()) is not None:
                following = Turn(text, turn.context, output_type=turn.output_type, sent_at=turn.sent_at)
                result = await self._complete(session, following, channel)
            await self._answer_late_steering(session)
            return result

    async def resume(self, thread_id: str, approval_id: str | None, vote: Vote, channel: Channel) -> Result:
        """Record a vote, and go on with the turn that waits for it.

        The vote is in the ledger before the call runs. If this run dies, the next one finds it there.
        """
        # It is chosen before the wait for the thread, during which another request could take its place.
        seen = await waiting.call(approvals.open_request, self.store.approvals, thread_id, approval_id)
        async with await self._open(thread_id) as session:
            turn = await approvals.cast_vote(self.config, session, seen, vote)
            return await self._go_on(session, turn, channel)

    async def reply(self, thread_id: str, hold_id: str, reply: Json, channel: Channel) -> Result:
        """Answer a tool's `interrupt()`, and go on with the turn that waits for it."""
        async with await self._open(thread_id) as session:
            turn = questions.answer(session.thread, hold_id, reply)
            await session.save()
            return await self._go_on(session, turn, channel)

    async def _go_on(self, session: Session, turn: Turn, channel: Channel) -> Result:
        decided = Unfinished(turn, [])
        for left in await recovery.catch_up(self.config, session):
            if left.turn is turn:
                decided = left
            else:
                await recovery.close(self.config, session, left)
        run = Run(self.config, session, turn, "resume")
        run.listeners = (channel.listen, *run.listeners)
        return await turns.complete(run, decided.decisions)

    async def carry_on(self, thread_id: str, user_id: str | None, channel: Channel | None = None) -> Result:
        """Continue the thread's runs that died. With none, report its latest turn."""
        async with await self._open(thread_id) as session:
            thread = session.thread
            if user_id is not None:
                _check_owner(thread, user_id)
            unfinished = await recovery.catch_up(self.config, session)
            paused = [Unfinished(turn, []) for turn in thread.turns[-1:]]
            results = await self._finish(session, unfinished or paused, "answer", channel)
            return results[-1] if results else turns.result_of(Run(self.config, session, _last_turn(thread)))

    async def recover(self, thread_id: str) -> list[Result]:
        """Continue the thread's runs that died, unless another run has the thread and so tidies it up."""
        try:
            session = await self.store.open(Opening(thread_id, None, patience=0))
        except ThreadBusyError:
            return []
        async with session:
            return await self._finish(session, await recovery.catch_up(self.config, session), "recover", None)

    async def _open(self, thread_id: str) -> Session:
        return await self.store.open(Opening(thread_id, None, self.config.agent.thread_wait_seconds))

    async def _finish(
        self, session: Session, unfinished: list[Unfinished], mode: Mode, channel: Channel | None
    ) -> list[Result]:
        results = []
        for turn, decisions in unfinished:
            results.append(await turns.complete(self._run(session, turn, mode, channel), decisions))
        results += await self._answer_late_steering(session)
        if session.thread.messages:
            await session.save()  # Catching up may have added messages, though no turn went on.
        return results

    async def _answer_late_steering(self, session: Session) -> list[Result]:
        """Steering that was acknowledged as its run ended becomes a turn of its own."""
        recorder = session.recorder
        results = []
        for steering in await session.io(recorder.late_steering) if recorder.steering() else ():
            recorder.take(steering)
            turn = Turn(steering.text, steering.context, steering.id)
            results.append(await turns.complete(self._run(session, turn, "recover", None)))
        return results

    async def _complete(self, session: Session, turn: Turn, channel: Channel | None) -> Result:
        return await turns.complete(self._run(session, turn, "answer", channel))

    def _run(self, session: Session, turn: Turn, mode: Mode, channel: Channel | None) -> Run:
        run = Run(self.config, session, turn, mode)
        if channel is not None:
            run.watcher = channel
            run.abort = channel.abort
            run.listeners = (channel.listen, *run.listeners)
        return run


async def _refuse_repeat(session: Session, run_id: str) -> None:
    thread = session.thread
    is_open = any(turn.id == run_id for turn in thread.turns)
    if is_open or (bool(thread.messages) and await session.io(session.recorder.has_run, run_id)):
        raise RepeatedRunError(run_id, is_open=is_open)


def _check_owner(thread: Thread, user_id: str | None) -> None:
    if thread.user_id != user_id:
        raise ThreadAccessError(f"Thread {thread.id!r} belongs to another user.")


def _last_turn(thread: Thread) -> Turn:
    """What is left of a finished turn, for a caller who died before it saw the answer."""
    asked = [message["content"] for message in thread.messages if message["role"] == "user"]
    answers = [message["content"] for message in thread.messages if message["role"] == "assistant"]
    if not asked:
        raise InputError(f"Thread {thread.id!r} has no run to continue; send the message again.")
    answer = answers[-1] if answers else None
    last = thread.last_turn
    if last is None:
        return Turn(asked[-1], {}, answer=answer)
    return Turn(
        asked[-1],
        {},
        last.id,
        answer=answer,
        route=last.route,
        success=last.success,
        report=last.report,
        output=last.output,
    )
