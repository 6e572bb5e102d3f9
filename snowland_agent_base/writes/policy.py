"""What a call needs from staff. An agent's policy also binds its sub-agents, so every policy must be met."""

from dataclasses import replace
from functools import partial

from pydantic import BaseModel

from ..core.plain import JsonObject
from ..state.calls import Approval
from ..state.records import Quorum
from ..state.run import Run
from ..tools import ArgumentError


async def required_approval(run: Run, tool: str, arguments: JsonObject) -> Approval | None:
    """What the policies of this run's agent, and of those that it serves, demand together."""
    typed = partial(_typed, run, tool, arguments)
    demands = [await each.config.required_approval(each, tool, typed) for each in run.lineage()]
    return _together([demand for demand in demands if demand is not None])


def _together(demands: list[Approval]) -> Approval | None:
    """The strictest demand, followed by what the others add to it."""
    if not demands:
        return None
    first, *others = sorted(demands, key=lambda demand: (demand.role is None, -demand.count))
    added = [each for each in others if each.role not in (None, first.role) or each.count > first.count]
    expiries = [demand.expires_in for demand in demands if demand.expires_in is not None]
    also: list[Quorum] = [{"role": each.role, "count": each.count} for each in added]
    return replace(first, expires_in=min(expiries, default=None), also=also)


def _typed(run: Run, name: str, arguments: JsonObject) -> JsonObject:
    """The arguments as the tool will get them, defaults included. Models among them stay dicts."""
    tool = run.config.tools.everything().get(name)
    try:
        keywords = tool.validate(arguments).keywords if tool else arguments
    except ArgumentError:  # Only a caller that looks ahead, such as `snowland explain`, has unchecked ones.
        return dict(arguments)
    if tool and len(keywords) == 1:
        [(key, value)] = keywords.items()
        if isinstance(value, BaseModel) and key not in tool.parameters["properties"]:
            return value.model_dump(by_alias=True)  # The function takes all its arguments as one model.
    return {key: _dumped(value) for key, value in keywords.items()}


def _dumped(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, dict):
        return {key: _dumped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_dumped(item) for item in value]
    return value
