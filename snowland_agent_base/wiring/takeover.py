"""The methods with which staff take a conversation over and look back on their work, on both agents."""

from contextlib import AbstractAsyncContextManager

from ..core import waiting
from ..core.inputs import Id, checked_id, checked_text, required_id
from ..desk import takeover
from ..desk.threads import existing_thread, ledger_of
from ..state.store import Session
from ..store.handoffs import HandoffRecord
from ..store.paging import Page
from ..store.settlements import Settlement
from .config import Wiring


class TakeoverMethods:
    """Each method that changes a thread waits for the run that has it, as a message does."""

    wiring: Wiring

    def hand_off(self, thread_id: Id, reason: str | None = None, *, by: str | None = None) -> HandoffRecord:
        """Put a conversation in the staff's queue. Until `hand_back`, its messages are stored unanswered."""
        return waiting.finish(self.ahand_off(thread_id, reason, by=by))

    async def ahand_off(
        self, thread_id: Id, reason: str | None = None, *, by: str | None = None
    ) -> HandoffRecord:
        """As `hand_off`, on an event loop."""
        reason = takeover.checked_remark(reason, "reason")
        by = checked_id(by, "by")
        async with self._existing(thread_id) as session:
            return await takeover.hand_off(self.wiring, session, reason, by)

    def take(self, thread_id: Id, staff: str, *, force: bool = False) -> HandoffRecord:
        """Claim a conversation for one member of staff. `HandoffError` if another has it, unless `force`."""
        return waiting.finish(self.atake(thread_id, staff, force=force))

    async def atake(self, thread_id: Id, staff: str, *, force: bool = False) -> HandoffRecord:
        """As `take`, on an event loop."""
        staff = required_id(staff, "staff")
        async with self._existing(thread_id) as session:
            return await takeover.take(self.wiring, session, staff, force)

    def post(self, thread_id: Id, text: str, *, author: str) -> None:
        """Write to the customer as a person. The first to write in a waiting conversation takes it."""
        waiting.finish(self.apost(thread_id, text, author=author))

    async def apost(self, thread_id: Id, text: str, *, author: str) -> None:
        """As `post`, on an event loop."""
        text = checked_text(text)
        author = required_id(author, "author")
        async with self._existing(thread_id) as session:
            await takeover.post(self.wiring, session, text, author)

    def hand_back(self, thread_id: Id, note: str | None = None, *, by: str | None = None) -> None:
        """Let the agent answer again. Its model reads what was said meanwhile, and the `note`."""
        waiting.finish(self.ahand_back(thread_id, note, by=by))

    async def ahand_back(self, thread_id: Id, note: str | None = None, *, by: str | None = None) -> None:
        """As `hand_back`, on an event loop."""
        note = takeover.checked_remark(note, "note")
        by = checked_id(by, "by")
        async with self._existing(thread_id) as session:
            await takeover.hand_back(self.wiring, session, note, by)

    def handoffs(
        self,
        status: str = "open",
        *,
        taken_by: str | None = None,
        user_id: Id | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> Page[HandoffRecord]:
        """The staff's queue, the oldest first: `waiting`, `taken`, or both as `open`. Or `closed` ones."""
        table = ledger_of(self.wiring.store).handoffs
        return table.find(
            status, checked_id(taken_by, "taken_by"), checked_id(user_id, "user_id"), limit, after
        )

    def get_handoff(self, thread_id: Id) -> HandoffRecord | None:
        """A thread's latest handoff, open or closed, or None if it has had none."""
        return ledger_of(self.wiring.store).handoffs.get(required_id(thread_id, "thread_id"))

    def settlements(self, limit: int = 100, after: str | None = None) -> Page[Settlement]:
        """The unknown outcomes that have been closed, the latest first, each with who closed it."""
        return ledger_of(self.wiring.store).settlements.find(limit, after)

    def staff_may_open(self, thread_id: Id) -> bool:
        """Whether staff have a reason to read a thread: it was handed over, or it holds a request."""
        thread = required_id(thread_id, "thread_id")
        approvals = self.wiring.store.approvals
        return bool(self.get_handoff(thread) or approvals.pending(thread) or approvals.decided(thread, 1))

    def _existing(self, thread_id: Id) -> AbstractAsyncContextManager[Session]:
        return existing_thread(self.wiring, self.wiring.store, required_id(thread_id, "thread_id"))
