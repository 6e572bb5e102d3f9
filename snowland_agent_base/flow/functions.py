"""A function as a node: calling it, and reading what it returned."""

import inspect
from collections import deque
from collections.abc import Awaitable, Mapping
from typing import Any

from ..core.errors import ConfigurationError
from ..core.plain import as_text, plain
from ..core.run import Run
from ..execution import Tool
from .chart import DEFAULT, ERROR
from .payload import Payload, checked

Outcome = tuple[str, Payload]
# An outcome, a failure, or the payload with what a wrapper around an async function returned.
_Ahead = deque[Outcome | Exception | tuple[Payload, Awaitable[Any]]]


class NodeFailure(Exception):
    """A node gave no result. The message is the cause, as the payload's `error` tells it."""

    def __init__(self, cause: str, action: str = ERROR) -> None:
        super().__init__(cause)
        self.action = action


async def apply(run: Run, name: str) -> Outcome:
    """Each function gets a copy of the payload, so one that fails or is abandoned halfway leaves no trace."""
    function = run.agent._nodes[name]
    ahead: Any = run._scratch.setdefault("ahead", deque())
    if not ahead:
        payload = plain(run._turn["report"]["payload"])
        if inspect.iscoroutinefunction(function):
            return _read(payload, await run.wait(function(payload)))
        try:
            await run.call(_run_ahead, run, name, payload, ahead)
        except BaseException:
            del run._scratch["ahead"]  # The worker starts no further node.
            raise
    outcome = ahead.popleft()
    if isinstance(outcome, Exception):
        raise outcome
    first, second = outcome
    return (first, second) if isinstance(first, str) else _read(first, await run.wait(second))


def _run_ahead(run: Run, name: str, payload: Payload, ahead: _Ahead) -> None:
    """A trip to a worker costs more than a node, so blocking functions that follow each other share one.

    Not where each node must be announced or stored before the next one starts.
    """
    flow = run.agent
    room = (
        1 if run._listeners or run._session.can_pause else flow.max_steps - len(run._turn["report"]["path"])
    )
    while True:
        try:
            returned = flow._nodes[name](payload)
            if type(returned) is not dict and inspect.isawaitable(returned):
                return ahead.append((payload, returned))
            action, payload = _read(payload, returned)
        except Exception as error:
            return ahead.append(error)
        ahead.append((action, payload))
        name = flow._chart.edges[name].get(action)
        if name is None or len(ahead) >= room or run._scratch.get("ahead") is not ahead:
            return
        if isinstance(flow._nodes[name], Tool) or inspect.iscoroutinefunction(flow._nodes[name]):
            return
        payload = plain(payload)


def _read(payload: Payload, returned: Any) -> Outcome:
    if type(returned) is tuple and len(returned) == 2:
        action, changes = returned
    else:
        action, changes = (returned, None) if isinstance(returned, str) else (DEFAULT, returned)
    if not isinstance(action, str) or not isinstance(changes, (dict, type(None), Mapping)):
        raise ConfigurationError(
            f"A node returns an action's name, a dict of changes, both or None; got {returned!r:.100}."
        )
    payload = checked({**payload, **changes} if changes else payload)
    if action == ERROR:
        raise NodeFailure(as_text(payload.get("error") or "It returned the action 'error'."))
    return plain(action), payload
