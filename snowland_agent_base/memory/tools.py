"""The tools with which a model keeps and erases memories when the user asks it to."""

from collections.abc import Callable

from ..core.errors import ConfigurationError, InputError
from ..core.redacting import masked
from ..state.run import Run, current_run
from .entries import MAX_SIDE, checked_query
from .protocols import Memory
from .recall import Forgetting
from .selection import Selection
from .vector import VectorMemory


def memory_tools(memory: Memory) -> list[Callable[..., str]]:
    """`remember` and `forget`, for an agent's `tools=`. Only a `VectorMemory` gets `forget`.

    The user comes from the run, so the model cannot name another.
    """

    def remember(fact: str) -> str:
        """Keep a lasting fact about the user for later conversations.

        Args:
            fact: One sentence that is clear by itself, such as "The user is allergic to peanuts".
        """
        if not fact.strip() or len(fact) > MAX_SIDE:
            raise InputError(f"Give the fact in 1 to {MAX_SIDE:,} characters.")
        memory.add([masked(fact.strip())], [{"kind": "fact"}], user_id=_run().owner)
        return "Remembered."

    if not isinstance(memory, VectorMemory):
        return [remember]
    store = memory

    def forget(fact: str = "", everything: bool = False) -> str:
        """Erase something that is remembered about the user, when they ask for that.

        Args:
            fact: What to erase, in the user's language, such as "home address". Say whose it is if it is
                not the user's own.
            everything: True only if the user wants all that is remembered about them erased.
        """
        run = _run()
        run.root.local(Forgetting).was_asked = True
        spared = 0
        if everything:
            count = store.forget(run.owner)
        elif query := checked_query(masked(fact), 0):
            found = store.select(query, run.owner, Selection.described)
            spared = sum(not erase for _, erase in found)
            count = store.delete([entry.id for entry, erase in found if erase], user_id=run.owner)
        else:
            raise InputError("Say which fact to forget, or set everything to true.")
        if spared:
            return (
                f"Memories erased: {count}. Kept, because they also speak of someone else: {spared}. "
                "If the user wants those erased too, call again with the exact fact, or name that person."
            )
        return f"Memories erased: {count}." if count else "No memory matches that, so nothing was erased."

    return [remember, forget]


def _run() -> Run:
    run = current_run()
    if run is None:
        raise ConfigurationError("The memory tools work only inside an agent's run, which names the user.")
    return run
