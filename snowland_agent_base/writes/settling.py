"""The three ways in which an unknown outcome becomes known: a late result, `reconcile`, or a person."""

import inspect
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Literal

from ..core import waiting
from ..core.errors import InputError, LedgerError, describe
from ..core.workers import spawn
from ..state.config import Config
from ..state.records import Event, succeeded
from ..state.run import Run, broadcast, joined, log
from ..state.store import Effect, Effects, Store
from ..tools import Invocation, Tool, shows_nothing_happened
from .outcomes import capped, forget_reads, status_of

RECONCILE_SECONDS = 30.0

# The writes that are being carried out, waited for or not: the process, the effect, and which attempt.
_running: set[tuple[int, str, int]] = set()


@contextmanager
def running(invocation: Invocation) -> Iterator[None]:
    """While a write runs here, "it did not happen" must not be believed."""
    entry = (os.getpid(), invocation.key, id(invocation))
    _running.add(entry)
    try:
        yield
    finally:
        _running.discard(entry)


def _still_runs(effect: Effect) -> bool:
    runs_here = any(entry[:2] == (os.getpid(), effect.id) for entry in _running.copy())
    return runs_here or effect.may_run_elsewhere


def await_late_results(run: Run, invocation: Invocation) -> None:
    """Record the attempts that we stopped waiting for, whenever they end."""
    for attempt in invocation.unfinished:
        _running.add((os.getpid(), invocation.key, id(attempt)))
        attempt.add_done_callback(partial(spawn, _record_late, run, invocation))


def _record_late(run: Run, invocation: Invocation, attempt: Future[object]) -> None:
    effects = run.session.store.effects
    key = invocation.key
    error = attempt.exception()
    try:
        if error is None and not inspect.isawaitable(attempt.result()):
            result = capped(attempt.result())
            status, failure = status_of(succeeded(invocation.tool.name, result))
            effects.record(key, status, result, failure)
            forget_reads(run)
        elif error is not None and invocation.effect == "write" and shows_nothing_happened(error):
            effects.record(key, "failed", None, describe(error))
        elif all(each.done() for each in invocation.unfinished):
            effects.mark_ended(key)
            return
        else:
            return
        _announce([each.config for each in run.lineage()], run.session.store, effects.get(key), "late_result")
    except LedgerError as why:
        log.error(
            "The late outcome of effect %s could not be recorded: %s", key, why, extra={"run_id": run.id}
        )
    finally:
        _running.discard((os.getpid(), key, id(attempt)))


async def reconcile(run: Run, tool: Tool | None, effect: Effect) -> None:
    """Let the tool look up an unknown outcome, and bring `effect` up to date with what it finds."""
    if tool is None or tool.reconcile is None:
        return
    # This is asked first, because a call that ends during the look-up may have been missed by it.
    may_yet_happen = _still_runs(effect) or effect.seconds_since_end < tool.grace
    job = spawn(waiting.finish, waiting.call_either(tool.reconcile, effect.to_record()))
    try:
        if not await waiting.wait_for(job, tool.timeout or RECONCILE_SECONDS):
            raise TimeoutError("no answer in time")
        found = capped(job.result())
    except Exception as error:
        log.warning("Could not reconcile effect %s: %s", effect.id, describe(error))
        return
    # An empty answer, such as [] from a search, is no receipt. Only False says that it did not happen.
    happened = bool(found)
    if not happened and (found is not False or may_yet_happen):
        return
    session = run.session
    is_ours = await session.io(
        session.store.effects.settle, effect, happened, found if happened else None, "reconcile", None
    )
    settled = await session.io(session.store.effects.get, effect.id) or effect
    effect.status = settled.status
    effect.result = settled.result
    effect.error = settled.error
    if is_ours:
        configs = [each.config for each in run.lineage()]
        await session.io(_announce, configs, session.store, settled, "reconcile")


def settle(ledger: Effects, effect_id: str, happened: bool, result: object, by: str | None) -> Effect:
    """Record what a person has found out, or raise `InputError` with the reason why not."""
    effect = ledger.get(effect_id)
    if effect is None:
        raise InputError(f"There is no effect {effect_id!r}.")
    if effect.status == "unknown" and not happened and _still_runs(effect):
        raise InputError(f"The call of effect {effect_id} may still be running, so it may yet happen.")
    is_settled = effect.status == "unknown" and ledger.settle(effect, happened, capped(result), "person", by)
    effect = ledger.get(effect_id) or effect
    if not is_settled:
        raise InputError(f"Effect {effect_id} is not unknown: it is recorded as {effect.status}.")
    return effect


def settle_by_hand(
    config: Config, store: Store, effect_id: str, happened: bool, result: object, by: str | None
) -> Effect:
    effect = settle(store.effects, effect_id, happened, result, by)
    config.caches.invalidate(effect.user_id)
    _announce([config], store, effect, "person", by)
    return effect


def _announce(
    configs: Sequence[Config],
    store: Store,
    effect: Effect | None,
    by: Literal["person", "reconcile", "late_result"],
    settled_by: str | None = None,
) -> None:
    """Tell the listeners of the tool's own agent and of those that it serves. There may be no run."""
    if effect is None or effect.status not in ("done", "failed"):
        return
    event = log_settlement(configs[0], store, effect, by, settled_by)
    broadcast(joined(*(config.listeners for config in configs)), event)


def log_settlement(config: Config, store: Store, effect: Effect, by: str, settled_by: str | None) -> Event:
    """The log gets each outcome of an effect once, however often this is called."""
    event: Event = {
        "type": "settled",
        "run_id": None,
        "thread_id": effect.thread_id,
        "user_id": effect.user_id,
        "agent": config.agent.name,
        "id": effect.id,
        "tool": effect.tool,
        "tool_input": effect.arguments,
        "happened": effect.status == "done",
        "result": effect.result,
        "error": effect.error,
        "by": by,
        "settled_by": settled_by,
    }
    store.events.append(event, f"settled {effect.id} {effect.status}")
    return event
