"""Reading an agent's event log, for the entries that a killed process had not written yet.

An entry's key follows from its event, so one that is heard live and read here too is stored once.
"""

from ..store.database import Sqlite
from ..store.events import cursor_after
from ..store.ledger import Ledger
from ..wiring.config import Wiring
from .entries import EVENT_TYPES, entry_of
from .store import BATCH, Store


def catch_up(store: Store, wiring: Wiring) -> None:
    if not wiring.store.can_pause or not wiring.store.ledger.database.shared:
        return
    ledger = wiring.store.ledger
    end = cursor_after(ledger.events.last_position())
    name = wiring.agent.name
    source = f"{_place(ledger)} {name}"
    cursor = store.cursor(source)
    if cursor > end:  # The ledger has been replaced by a new one.
        cursor = 0
    began_at = store.began_at()
    while cursor < end:
        events, cursor = wiring.store.events.events_after(cursor, types=EVENT_TYPES)
        # Agents that have no journal may share the ledger.
        others = {e["run_id"] for e in events if e["agent"] != name and "depth" not in e} - {None}
        ours = [event for event in events if event["at"] >= began_at and event["run_id"] not in others]
        entries = [entry for event in ours if (entry := entry_of(event, wiring.redactors))]
        for start in range(0, len(entries), BATCH):
            store.append(entries[start : start + BATCH])
        store.move_cursor(source, cursor)


def _place(ledger: Ledger) -> str:
    """What tells this event log from others that the same journal may read."""
    if isinstance(ledger.database, Sqlite):
        return ledger.database.path
    [row] = ledger.database.run("SELECT current_database() AS name, 'snowland_events'::regclass::oid AS oid")
    return f"{row['name']}/{row['oid']}"
