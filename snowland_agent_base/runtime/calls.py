"""One call's way to its tool: validation, middleware, the approval gate, the executor."""

from typing import Any

from ..core.errors import LedgerError, Pause, ThreadBusyError, describe
from ..core.middleware import ToolCall
from ..core.plain import plain, to_json
from ..core.run import Run
from ..core.state import Call, Observation, failed, is_frozen, new_turn, succeeded, waiting_calls
from ..execution.executor import Order, as_observation, perform
from ..execution.json_schema import ArgumentError
from ..execution.tools import WRITING
from . import approvals, effects
from .results import forget_reads, perform_cached
from .toolbox import SubAgent, needs_approval

MAX_AGENT_DEPTH = 8


async def carry_out(run: Run, call: Call) -> Observation | None:
    """The call's outcome, or None if it now waits for approval."""
    if "approval" in call and (refused := approvals.refusal(call)):
        return refused
    order = _order(run, call, call["tool"], call["tool_input"])
    recorded = None
    if "effect" in call:
        recorded = await effects.recorded_outcome(run, call, order.tool if isinstance(order, Order) else None)
    if not isinstance(order, Order):
        return recorded or order
    try:
        if run.agent._chains["tool"].methods:
            return await _through_middleware(run, call, order, recorded)
        return recorded or await _gate(run, call, order)
    except Pause:
        return None
    except Exception as error:
        # A turn that nobody waits for must close, or its error would meet every later message.
        if not run._session.quiet or isinstance(error, LedgerError | ThreadBusyError):
            raise
        recorded = await effects.recorded_outcome(run, call, None) if "effect" in call else None
        return recorded or failed(call["tool"], describe(error))


def _order(run: Run, call: Call, name: str, tool_input: Any) -> Order | Observation:
    toolbox = run.agent._toolbox
    tool = toolbox.find(run, name, any_skill="planned" in call or is_frozen(call))
    if tool is None:
        return failed(name, toolbox.why_missing(run, name), "invalid")
    try:
        arguments = tool.validate(tool_input)
    except ArgumentError as error:
        return failed(name, str(error), "invalid")
    if not is_frozen(call):
        call["tool"], call["tool_input"] = name, arguments.json
    return Order(tool, arguments, tool.effect, call["id"], run._abort)


async def _through_middleware(
    run: Run, call: Call, order: Order, recorded: Observation | None
) -> Observation:
    reached = False

    async def gate(passed: ToolCall) -> Observation:
        nonlocal reached
        # Middleware may retry, but a write that has been claimed only gives its outcome again.
        known = (
            await effects.recorded_outcome(run, call, order.tool)
            if reached and "effect" in call
            else recorded
        )
        reached = True
        final: Order | Observation = order
        if not is_frozen(call) and (passed.name, passed.tool_input) != (call["tool"], call["tool_input"]):
            final = _order(run, call, passed.name, passed.tool_input)
        elif passed.name != order.tool.name or call["tool_input"] is not order.arguments.json:
            final = _order(run, call, call["tool"], call["tool_input"])
        return known or (await _gate(run, call, final) if isinstance(final, Order) else final)

    gated = "approval" in call or any(call["tool"] in each.agent.approval_tools for each in run._lineage())
    effect = order.effect or ("write" if gated else None)
    shown = ToolCall(call["tool"], plain(call["tool_input"]), call["id"], effect, is_frozen(call))
    outcome = await run.agent._chains["tool"](run, shown, gate)
    if call.get("approval") == "held":  # Middleware caught the pause.
        raise Pause
    return recorded if recorded and not reached else as_observation(call["tool"], outcome)


async def _gate(run: Run, call: Call, order: Order) -> Observation:
    if call.get("approval") in ("held", "pending"):
        raise Pause
    held = not is_frozen(call) and await needs_approval(run, call["tool"], call["tool_input"])
    delegates = isinstance(order.tool, SubAgent)
    if order.effect is None and (held or "approval" in call) and not delegates:
        order.effect = "write"
    writes = order.effect in WRITING
    if held or writes:
        call["fingerprint"] = effects.fingerprint(run, order)
        if not is_frozen(call) and _is_awaited(run, call):
            return failed(call["tool"], "An identical call is already pending approval.", "pending")
    if writes and (earlier := await effects.earlier_outcome(run, call, order)):
        return earlier
    if held:
        call["approval"] = "held"
        raise Pause
    return await run._traced("tool", _execute(run, call, order), call, order.tool)


def _is_awaited(run: Run, call: Call) -> bool:
    others = (other for turn in run._root._thread.turns for other in waiting_calls(turn))
    return any(other.get("fingerprint") == call["fingerprint"] for other in others)


async def _execute(run: Run, call: Call, order: Order) -> Observation:
    tool, planned_ttl = order.tool, (run._turn["plan"] or {}).get("cache_ttl")
    ttl = min(planned_ttl, tool.cache_ttl or planned_ttl) if planned_ttl else tool.cache_ttl
    try:
        if isinstance(tool, SubAgent):
            observation = await _delegate(run, call, tool)
        elif order.effect in WRITING:
            observation = await effects.perform_once(run, call, order)
        elif ttl:
            observation = await perform_cached(run, order, "scenarios" if planned_ttl else "tools", ttl)
        else:
            observation = await perform(run.agent.executor, order)
    finally:
        # A tool that does not say what it does may have written.
        if order.effect in WRITING or (order.effect is None and not ttl):
            run._root._scratch["wrote"] = True
            forget_reads(run)
    if tool.source and observation["success"]:
        run.cite(tool.source)
    return observation


async def _delegate(run: Run, call: Call, tool: SubAgent) -> Observation:
    if len(run._lineage()) > MAX_AGENT_DEPTH:
        return failed(tool.name, f"Agents are nested more than {MAX_AGENT_DEPTH} deep.")
    if "child" not in call:
        call["child"] = new_turn(call["tool_input"].get("input") or run.input, run.context)
    turn = call["child"]
    await tool._serve(run, turn)
    if turn["next"] == "paused":
        raise Pause
    if turn["success"] and turn["answer"] is not None:
        run._turn["effects"] += turn["effects"]  # Only an answer that was given can have reported them.
        return succeeded(tool.name, turn["answer"])
    # The caller must learn what ran before it stopped: that may have been the refund.
    ran = (f"{m['name']} {to_json(m['tool_input'])}: {m['content']}" for m in turn["messages"] if "name" in m)
    return failed(tool.name, "\n".join((turn["answer"] or "It was interrupted.", *ran)))
