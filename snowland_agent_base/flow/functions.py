"""A function as a node: calling it, and reading what it returned."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.errors import ConfigurationError
from ..core.plain import as_text, plain
from ..state.records import FlowReport
from ..state.run import Run
from ..tools import Tool
from .chart import DEFAULT, ERROR, Chart
from .payload import Payload, checked

#: A function of the payload, or a `Tool`.
FlowNode = Callable[..., object]
#: The action that a node took, and the payload after it.
Outcome = tuple[str, Payload]


class NodeFailure(Exception):
    """A node gave no result. The message is the cause, as the payload's `error` tells it."""

    def __init__(self, cause: str, action: str = ERROR) -> None:
        super().__init__(cause)
        self.action = action


class _Unawaited(NamedTuple):
    """What a wrapper around an async function returned for `payload`."""

    payload: Payload
    awaitable: Awaitable[object]


@dataclass(slots=True)
class _Ahead:
    """The results of nodes that a worker has run before the loop came to them."""

    results: deque[Outcome | Exception | _Unawaited] = field(default_factory=deque)
    is_wanted: bool = True


class Functions:
    def __init__(self, chart: Chart, nodes: Mapping[str, FlowNode]) -> None:
        self._chart = chart
        self._nodes = nodes

    async def apply(self, run: Run, name: str, report: FlowReport) -> Outcome:
        """Each function gets a copy of the payload, so one that fails or is abandoned leaves no trace."""
        function = self._nodes[name]
        ahead = run.local(_Ahead)
        if not ahead.results:
            payload = plain(report["payload"])
            if inspect.iscoroutinefunction(function):
                return _read(payload, await run.wait(function(payload)))
            # Nodes go one at a time where each must be announced or stored before the next one starts.
            one_by_one = run.listeners or run.session.store.can_pause
            room = 1 if one_by_one else run.agent.max_steps - len(report["path"])
            try:
                await run.call(self._run_ahead, name, payload, room, ahead)
            except BaseException:
                ahead.is_wanted = False
                raise
        result = ahead.results.popleft()
        if isinstance(result, Exception):
            raise result
        if isinstance(result, _Unawaited):
            return _read(result.payload, await run.wait(result.awaitable))
        return result

    def _run_ahead(self, name: str, payload: Payload, room: int, ahead: _Ahead) -> None:
        """A trip to a worker costs more than a node, so blocking functions in a row share one."""
        while True:
            try:
                returned = self._nodes[name](payload)
                if type(returned) is not dict and inspect.isawaitable(returned):
                    return ahead.results.append(_Unawaited(payload, returned))
                action, payload = _read(payload, returned)
            except Exception as error:
                return ahead.results.append(error)
            ahead.results.append((action, payload))
            following = self._chart.edges[name].get(action)
            if following is None or len(ahead.results) >= room or not ahead.is_wanted:
                return
            name = following
            if isinstance(self._nodes[name], Tool) or inspect.iscoroutinefunction(self._nodes[name]):
                return
            payload = plain(payload)


def _read(payload: Payload, returned: object) -> Outcome:
    action: object = DEFAULT
    changes: object = None
    if type(returned) is tuple and len(returned) == 2:
        action, changes = returned
    elif isinstance(returned, str):
        action = returned
    else:
        changes = returned
    if not isinstance(action, str) or not isinstance(changes, (dict, type(None), Mapping)):
        raise ConfigurationError(
            f"A node returns an action's name, a dict of changes, both or None; got {returned!r:.100}."
        )
    payload = checked({**payload, **changes} if changes else payload)
    if action == ERROR:
        raise NodeFailure(as_text(payload.get("error") or "It returned the action 'error'."))
    return plain(action), payload
