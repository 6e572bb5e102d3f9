"""Each attempt at a case starts clean, and takes its conversations and memories away with it."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product

from ..agent import BaseAgent
from ..core.errors import ConfigurationError, InputError, describe
from ..core.plain import JsonObject, as_list, new_id, to_json
from ..graph import GraphAgent
from ..learning import apprentice_of
from ..memory import VectorMemory
from ..state.records import ApprovalRecord, Result
from ..state.run import log
from .checks import differences
from .schema import Case, Turn

MAX_REPEATS = 1000


@dataclass
class Attempt:
    """One playing of a case. `results` has the agent's result for each turn; `error` is what it raised."""

    case: Case
    repeat: int
    results: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    error: str | None = None
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.failures and self.error is None


def run_cases(
    agent: BaseAgent | Callable[[], BaseAgent], cases: Iterable[Case], repeats: int = 1
) -> Generator[Attempt, None, None]:
    """Play each case `repeats` times, with the agent's real model and real tools.

    Given a function, each attempt gets an agent of its own, which is closed afterwards. Given an agent, it
    must serve nobody else meanwhile: its approver is replaced, and its caches are emptied.
    """
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"Repeats must be from 1 to {MAX_REPEATS:,}; got {repeats}.")
    built: BaseAgent | None = None
    try:
        for case, repeat in product(as_list(cases), range(1, repeats + 1)):
            if isinstance(agent, BaseAgent):
                yield _attempt(agent, case, repeat)
                continue
            earlier = built
            built = agent()
            if earlier not in (None, built):  # A function may well return the same agent each time.
                earlier.close()
            yield _attempt(built, case, repeat)
    finally:
        if built is not None:
            built.close()


def _attempt(agent: BaseAgent, case: Case, repeat: int) -> Attempt:
    attempt = Attempt(case, repeat)
    user_id = case.user_id or f"eval-{new_id()}"
    with _leaving_no_trace(agent, user_id, is_made_up=case.user_id is None) as threads:
        started = time.perf_counter()
        for number, turn in enumerate(case.turns, 1):
            if turn.new_thread or not threads:
                threads.append(f"eval-{new_id()}")
            prefix = f"turn {number}: " if len(case.turns) > 1 else ""
            try:
                result, faults = _play(agent, turn, threads[-1], user_id, case.context)
            except ConfigurationError:  # No case could pass.
                raise
            except Exception as error:
                attempt.error = prefix + describe(error)
                break
            attempt.results.append(result)
            attempt.failures += [prefix + fault for fault in faults]
        attempt.seconds = time.perf_counter() - started
    return attempt


def _play(
    agent: BaseAgent, turn: Turn, thread_id: str, user_id: str, context: JsonObject
) -> tuple[Result, list[str]]:
    decisions = deque(turn.approve)
    faults = []

    def approver(request: ApprovalRecord) -> JsonObject:
        if decisions:
            # Each decision is another person's, who has the role that is asked for.
            voter = {"approver": f"approver {len(request['votes']) + 1}", "roles": request["role"]}
            return decisions.popleft().model_dump() | voter
        faults.append(f"{request['tool']} {to_json(request['tool_input'])} asked for an unforeseen approval")
        return {"approved": False}

    own = agent.approver
    agent.approver = approver
    try:
        result = agent.run(turn.user, thread_id=thread_id, user_id=user_id, context=context)
    finally:
        agent.approver = own
    if decisions:  # So that a gate which has gone missing is noticed.
        asked = len(turn.approve) - len(decisions)
        faults.append(f"it asked for {asked} approvals, not {len(turn.approve)}")
    return result, [*differences(turn.expect, result), *faults]


@contextmanager
def _leaving_no_trace(agent: BaseAgent, user_id: str, is_made_up: bool) -> Iterator[list[str]]:
    """Gives the list in which the attempt names its threads."""
    threads: list[str] = []
    memory = agent.memory
    # A named user may be a real one, whose earlier memories must stay.
    is_listed = isinstance(memory, VectorMemory)
    known = {entry["text"] for entry in memory.list(user_id)} if is_listed else set()
    agent.clear_caches()
    apprentice = apprentice_of(agent.wiring.rules)
    if apprentice is not None:  # A case must meet what has been learned, however new the agent is.
        agent.wiring.check()
        apprentice.study()
    try:
        yield threads
    finally:
        try:
            if apprentice is not None:
                apprentice.forget_threads(threads)
            if isinstance(agent, GraphAgent):
                for thread_id in threads:
                    agent.delete_thread(thread_id)
            if is_listed:
                added = [entry for entry in memory.list(user_id) if entry["text"] not in known]
                ours = [e["id"] for e in added if e["metadata"].get("thread_id") in (None, *threads)]
                memory.delete(ours, user_id=user_id)
            elif is_made_up and hasattr(memory, "forget"):
                memory.forget(user_id)
        except Exception as error:
            log.warning("Could not tidy up after a case: %s", describe(error))
