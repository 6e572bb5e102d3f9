"""The methods with which requests are listed, decided and withdrawn, on an agent that can pause."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict, Unpack

from ..core import waiting
from ..core.errors import ApprovalError, InputError
from ..core.inputs import Id, checked_id, required_id
from ..core.plain import plain
from ..desk import withdrawal
from ..desk.threads import existing_thread, ledger_of
from ..loop.channel import Channel
from ..state.records import ApprovalRecord, Decision, EffectRecord, Result
from ..state.store import Vote
from ..store.approvals import ApprovalFilter, ApprovalTable
from ..store.paging import Page
from ..writes import votes
from ..writes.approvals import open_request
from . import decisions
from .config import Wiring
from .stream import Stream, Work

WEEK = 7 * 86400.0


class Ballot(TypedDict, total=False):
    """Who decides which request. `version` is that of the record which the approver looked at."""

    approval_id: str | None
    approver: str | None
    roles: Iterable[str]
    version: int | None


class ApprovalMethods:
    wiring: Wiring

    @property
    def _approvals(self) -> ApprovalTable:
        self.keep_time()
        return ledger_of(self.wiring.store).approvals

    def keep_time(self) -> None:
        """Let requests expire and escalate on time, in the background, until the agent is closed.

        An agent does so by itself from its first run or listing. Call this in a process that only waits.
        """
        self.wiring.clock.start()

    def resume(self, decision: bool | Decision, thread_id: Id, **ballot: Unpack[Ballot]) -> Stream[Result]:
        """Vote on a request, and once it is decided, go on with its turn. Returns the finished stream.

        `decision` is True, False, or `{"approved": bool, "tool_input": {...}, "reason": "..."}`. Give
        `approval_id` wherever a decision may be delivered twice, and `version` wherever someone else may
        have edited the arguments since the approver read them. LangChain's `{"decisions": [...]}` decides
        all that wait. Where a tool waits in `interrupt()`, `decision` is its reply, and may be any JSON.
        """
        stream: Stream[Result] = Stream(self._resumption(decision, thread_id, **ballot), is_async=False)
        waiting.finish(stream.run_to_end())
        return stream

    async def aresume(
        self, decision: bool | Decision, thread_id: Id, **ballot: Unpack[Ballot]
    ) -> Stream[Awaitable[Result]]:
        """As `resume`, on an event loop."""
        work = self._resumption(decision, thread_id, **ballot)
        stream: Stream[Awaitable[Result]] = Stream(work, is_async=True)
        await stream.run_to_end()
        return stream

    def _resumption(
        self,
        decision: object,
        thread_id: object,
        approval_id: object = None,
        approver: object = None,
        roles: object = (),
        version: int | None = None,
    ) -> Work:
        if version is not None and type(version) is not int:
            raise InputError(f"`version` must be the number in the request's record; got {version!r:.40}.")
        signed = partial(
            replace,
            approver=checked_id(approver, "approver"),
            roles=votes.checked_roles(roles),
            version=version,
        )
        self.wiring.check()
        thread = required_id(thread_id, "thread_id")
        return partial(self._deliver, decision, signed, thread, checked_id(approval_id, "approval_id"))

    async def _deliver(
        self,
        decision: object,
        signed: Callable[[Vote], Vote],
        thread_id: str,
        hold_id: str | None,
        channel: Channel,
    ) -> Result:
        entries = self.wiring.entries
        if question_id := await waiting.call(self._question_meant, thread_id, hold_id):
            return await entries.reply(thread_id, question_id, plain(decision), channel)
        answers: Sequence[tuple[str | None, object]] = [(hold_id, decision)]
        if decisions.is_langchains(decision):
            answers = decisions.decisions_for(await waiting.call(self._meant, thread_id, hold_id), decision)
        for approval_id, answer in answers:
            vote = signed(votes.parse_decision(answer))
            result = await entries.resume(thread_id, approval_id, vote, channel)
        return result

    def _meant(self, thread_id: str, approval_id: str | None) -> list[ApprovalRecord]:
        """The request that is named, or else all that wait. There is at least one."""
        pending = [] if approval_id else self.pending_approvals(thread_id)
        return pending or [open_request(self._approvals, thread_id, approval_id)]

    def _question_meant(self, thread_id: str, hold_id: str | None) -> str | None:
        """The id of the `interrupt()` that an answer is for, or None if it is for an approval."""
        if hold_id is not None and self.get_approval(hold_id) is not None:
            return None
        thread = self.wiring.store.read(thread_id)
        asked = [question["id"] for turn in (thread.turns if thread else ()) for question in turn.questions()]
        if hold_id is not None or not asked:
            return hold_id if hold_id in asked else None
        if len(asked) > 1 or self.pending_approvals(thread_id):
            raise ApprovalError("Several calls wait on this thread; name one with approval_id.", "ambiguous")
        return asked[0]

    def withdraw(self, approval_id: str, *, user_id: Id | None = None) -> ApprovalRecord:
        """Take a request back for its customer, who is told so. With `user_id`, it must be that user's."""
        return waiting.finish(self.awithdraw(approval_id, user_id=user_id))

    async def awithdraw(self, approval_id: str, *, user_id: Id | None = None) -> ApprovalRecord:
        """As `withdraw`, on an event loop."""
        record = await waiting.call(self.get_approval, approval_id)
        if record is None or checked_id(user_id, "user_id") not in (None, record["user_id"]):
            raise ApprovalError.not_open(approval_id, None)
        async with existing_thread(self.wiring, self.wiring.store, record["thread_id"]) as session:
            return await withdrawal.withdraw(self.wiring, session, record["id"])

    def get_approval(self, approval_id: str) -> ApprovalRecord | None:
        """One request as it stands now, or None if there is none with this id."""
        return self._approvals.get(required_id(approval_id, "approval_id"))

    def earlier_writes(self, approval_id: str) -> list[EffectRecord]:
        """The other writes with the same key as this request, edited or not, the oldest first."""
        same = ledger_of(self.wiring.store).effects.same_as(required_id(approval_id, "approval_id"))
        return [effect.to_record() for effect in same]

    def pending_approvals(self, thread_id: Id | None = None) -> list[ApprovalRecord]:
        """All requests that wait for a decision, the oldest first. Times are epoch seconds."""
        return self._approvals.pending(checked_id(thread_id, "thread_id"))

    def past_approvals(self, thread_id: Id | None = None, limit: int = 100) -> list[ApprovalRecord]:
        """Requests that were approved, rejected, withdrawn or left to expire, the latest first."""
        return self._approvals.decided(checked_id(thread_id, "thread_id"), max(limit, 0))

    def find_approvals(
        self,
        status: str = "pending",
        *,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        tool: str | None = None,
        roles: Iterable[str] | None = None,
        approver: str | None = None,
        search: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> Page[ApprovalRecord]:
        """A page of `pending` requests, the oldest first, or of closed ones, the latest first.

        `status` is `pending`, `past`, or one of the closed ones, such as `rejected`. `roles` keeps those
        that someone with these roles may decide, and `approver` those on which that person voted.
        `search` takes whole words of the arguments, the ids, the names and the reason.
        """
        wanted = ApprovalFilter(
            status,
            checked_id(thread_id, "thread_id"),
            checked_id(user_id, "user_id"),
            checked_id(tool, "tool"),
            None if roles is None else votes.checked_roles(roles),
            checked_id(approver, "approver"),
            search,
        )
        return self._approvals.find(wanted, limit, after)
