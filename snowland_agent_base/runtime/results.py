"""A tool's result on its way into the conversation: capped, cached and worded."""

import time
from collections.abc import Mapping
from typing import Any

from ..core.cache import digest
from ..core.plain import as_text, plain
from ..core.run import Run
from ..core.state import Observation, succeeded
from ..core.text import excerpt
from ..execution.executor import Order, perform

MAX_RESULT_CHARACTERS = 20_000


def capped(result: Any) -> Any:
    """The result as JSON, or a marked excerpt of it. Nothing larger is stored or shown to the model."""
    value = plain(result)
    if value is None or isinstance(value, int | float):
        return value
    text = as_text(value)
    return value if len(text) <= MAX_RESULT_CHARACTERS else excerpt(text, MAX_RESULT_CHARACTERS)


def worded(observation: Observation | Mapping[str, Any]) -> str:
    """The content of a tool message."""
    status = observation.get("status")
    if status == "repeated":
        return f"Call succeeded earlier, so it was not run again: {as_text(observation['result'])}"
    if observation["success"]:
        return f"Call succeeded: {as_text(observation['result'])}"
    if status == "unknown":
        return f"Outcome unknown; it may have happened, so it must not be repeated. {observation['error']}"
    return f"Call failed: {observation['error']}"


def forget_reads(run: Run) -> None:
    """After a write, nothing that was cached for this user can be trusted."""
    for each in run._lineage():
        each.agent._invalidate_caches(run.user_id)


async def perform_cached(run: Run, order: Order, name: str, ttl: float) -> Observation:
    tool, cache = order.tool, run.agent._cache(name)
    # A result may depend on the context, the variables and, through a ToolContext, a guest's thread.
    thread = run.thread_id if tool._signature.context_names and run.user_id is None else None
    key = (tool, ttl, digest([order.arguments.json, run.context, plain(run.variables), thread]))
    if hit := cache.get(run.user_id, key):
        return succeeded(tool.name, plain(hit[0]))
    read_at = time.perf_counter()
    observation = await perform(run.agent.executor, order)
    if observation["success"]:
        cache.put(run.user_id, key, (capped(observation["result"]),), ttl, read_at)
    return observation
