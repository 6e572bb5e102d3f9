"""Reading a panel's data: under the same guards as the agent's own calls, but never from a cache."""

from ..core.errors import describe
from ..core.plain import JsonObject, new_id, plain
from ..state.middleware import ToolCall
from ..state.records import Observation, as_observation
from ..state.run import Run, active_run
from ..tools import ArgumentError, Invocation, Tool
from ..writes.policy import required_approval
from .recipe import PanelError, Recipe
from .rows import listed

PANEL_TOOLS = ("create_panel", "list_panels", "show_panel", "archive_panel")


async def read(run: Run, recipe: Recipe, *, is_new: bool) -> object:
    """The tool's whole result. The rules are applied on every read, since tools and gates change."""
    toolbox = run.config.tools
    tools = toolbox.offered(run) if is_new else toolbox.everything()
    usable = {name: tool for name, tool in tools.items() if tool.effect == "read" and name not in PANEL_TOOLS}

    async def gate(call: ToolCall) -> Observation:
        invocation = _invocation(usable, call.name, call.tool_input)
        if await required_approval(run, call.name, invocation.arguments.json):
            raise PanelError(f"{call.name} needs approval, so a panel cannot use it.")
        return await toolbox.perform(invocation)

    first = _invocation(usable, recipe.tool, recipe.arguments)
    token = active_run.set(run)
    try:
        call = ToolCall(recipe.tool, plain(first.arguments.json), first.key, "read")
        observation = as_observation(recipe.tool, await run.config.middleware.tool(run, call, gate))
    except PanelError:
        raise
    except Exception as error:
        raise PanelError(f"The call to {recipe.tool} was stopped: {describe(error)}") from error
    finally:
        active_run.reset(token)
    if not observation["success"]:
        raise PanelError(f"{recipe.tool} failed: {observation['error']}")
    return observation["result"]


def _invocation(usable: dict[str, Tool], name: str, arguments: JsonObject) -> Invocation:
    if name not in usable:
        raise PanelError(
            f"A panel needs a tool with effect 'read', and {name[:100]!r} is not one. "
            f"Those are: {listed(usable)}."
        )
    try:
        return Invocation(usable[name], usable[name].validate(arguments), "read", new_id())
    except ArgumentError as error:
        raise PanelError(str(error)) from None
