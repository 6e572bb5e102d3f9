"""Exporting and erasing all that is kept of one user, wherever it is kept."""

from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

from ..state.store import Opening, Session, Store
from ..store.directory import ThreadCursor, ThreadRecord
from ..store.event_log import EventLog
from ..store.ledger import Ledger


@runtime_checkable
class UserData(Protocol):
    """A part of an agent that keeps something of its users outside their threads and the ledger.

    A feature joins with `agent.wiring.join("its name", self)`. A rule that has these two methods
    joins by itself, under its `name`. Both are given the ids of all the user's threads, and both may block.
    """

    def export_user(self, user_id: str, thread_ids: Sequence[str]) -> object:
        """What it holds of the user, as JSON. It appears in the export under the part's name."""

    def erase_user(self, user_id: str, thread_ids: Sequence[str]) -> None:
        """Erase that, from free pages and logs too. No run of these threads goes on meanwhile.

        It is called again if any part of an erasure fails.
        """


@runtime_checkable
class GuestData(Protocol):
    """A part that also keeps something of guests, under `Run.owner`."""

    def forget_guest(self, owner: str) -> None:
        """Called for each thread that is deleted or pruned, so it should be quick."""


class UserStore(Store, Protocol):
    """What is asked of a store beyond the kernel's needs."""

    @property
    def ledger(self) -> Ledger: ...

    @property
    def events(self) -> EventLog: ...

    def threads(self, user_id: str, limit: int, after: ThreadCursor | None) -> list[ThreadRecord]: ...

    def thread_ids(self) -> Iterator[str]: ...

    async def lease(self, opening: Opening) -> Session:
        """Hold a thread, even one that cannot be read."""

    def erase(self, session: Session) -> None:
        """Delete a held thread's messages and turns. Its rows in the ledger are left."""

    def scrub(self) -> None:
        """Remove what has been deleted from the store's files."""
