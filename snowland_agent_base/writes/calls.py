"""One call's way to its tool: validation, middleware, the gates, the executor."""

import time
from collections.abc import Awaitable

from ..core.cache import digest
from ..core.errors import LedgerError, Pause, ThreadBusyError, describe
from ..core.plain import JsonObject, plain
from ..state.calls import Call, Claimed, Held, Refused
from ..state.choices import RulePlan
from ..state.middleware import ToolCall
from ..state.records import Observation, as_observation, failed, succeeded
from ..state.run import Run, active_run, log
from ..state.store import Effect
from ..tools import ArgumentError, Invocation
from ..tools.langchain import Interrupted
from . import effects, gates, questions, receipts
from .delegation import SubAgent
from .outcomes import capped, forget_reads, outcome_of, refusal


async def carry_out(run: Run, call: Call) -> Observation | None:
    """The call's outcome, or None if it is now held."""
    invocation = _validated(run, call, call.tool, call.arguments)
    tool = invocation.tool if isinstance(invocation, Invocation) else None
    if isinstance(call.state, Refused):
        outcome = refusal(call, call.state.hold)
        return await _concluded(run, call, invocation, outcome)
    # A run that died may have started this very call. Then the ledger has its outcome, and it must not run.
    if recorded := await effects.recorded_outcome(run, call, tool):
        await _concluded(run, call, invocation, recorded)
    if not isinstance(invocation, Invocation):
        return recorded or await _concluded(run, call, invocation, invocation)
    try:
        if run.config.middleware.tool:
            return await _through_middleware(run, call, invocation, recorded)
        return recorded or await _through_gates(run, call, invocation)
    except Pause:
        return None
    except Exception as error:
        # A turn that nobody waits for must close, or its error would meet every later message.
        if run.mode != "close" or isinstance(error, LedgerError | ThreadBusyError):
            raise
        recorded = await effects.recorded_outcome(run, call, None)
        return await _concluded(run, call, invocation, recorded or failed(call.tool, describe(error)))


async def _concluded(
    run: Run, call: Call, invocation: Invocation | Observation, outcome: Observation
) -> Observation:
    """Give a write its receipt, and free its keys unless its own effect now stands for it."""
    receipts.note_outcome(run, call, invocation if isinstance(invocation, Invocation) else None, outcome)
    has_own_effect = isinstance(call.state, Claimed) and call.state.effect_id == call.idempotency_key
    if call.write_keys and not has_own_effect:
        await run.session.io(run.session.store.effects.release, call.id)
    return outcome


async def late_outcome(run: Run, effect: Effect) -> Observation:
    """An outcome that came after its turn. It passes tool middleware, which may have to redact it."""
    outcome = outcome_of(effect)

    async def proceed(passed: ToolCall) -> Observation:
        return outcome

    token = active_run.set(run)
    try:
        call = ToolCall(effect.tool, plain(effect.arguments), effect.id, "write", approved=True)
        return as_observation(effect.tool, await run.config.middleware.tool(run, call, proceed))
    except Exception as error:  # Raised again, it would meet every later message of the thread.
        log.warning("Middleware failed on the late outcome of effect %s: %s", effect.id, describe(error))
        return (
            succeeded(effect.tool, None) if outcome["success"] else failed(effect.tool, "It did not happen.")
        )
    finally:
        active_run.reset(token)


def _validated(run: Run, call: Call, name: str, arguments: JsonObject) -> Invocation | Observation:
    tools = run.config.tools
    tool = tools.offered(run).get(name)
    if tool is None and (call.planned_by_rule or call.arguments_are_final):
        tool = tools.everything().get(name)  # Only the model is limited to the active skills.
    if tool is None:
        return failed(name, tools.why_missing(run, name), "invalid")
    try:
        validated = tool.validate(arguments)
    except ArgumentError as error:
        return failed(name, str(error), "invalid")
    call.restate(name, validated.json)
    effect = gates.effect_behind_a_gate(tool) if call.has_met_a_gate else tool.effect
    replies = [hold.reply for hold in call.passed if hold.audience == "graph"]
    return Invocation(tool, validated, effect, call.idempotency_key, run.abort, replies=replies)


async def _through_middleware(
    run: Run, call: Call, invocation: Invocation, recorded: Observation | None
) -> Observation:
    """The gates lie inside the middleware, so that an approver sees the arguments that will run."""
    reached = False

    async def proceed(passed: ToolCall) -> Observation:
        nonlocal reached
        # Middleware may retry, but a write that has been claimed only gives its outcome again.
        known = await effects.recorded_outcome(run, call, invocation.tool) if reached else recorded
        reached = True
        if known:
            return known
        final = _as_passed(run, call, invocation, passed)
        return await _through_gates(run, call, final) if isinstance(final, Invocation) else final

    is_gated = call.has_met_a_gate or any(call.tool in each.agent.approval_tools for each in run.lineage())
    effect = (invocation.tool.declared_effect or "write") if is_gated else invocation.effect
    shown = ToolCall(call.tool, plain(call.arguments), call.id, effect, call.arguments_are_final)
    outcome = await run.config.middleware.tool(run, shown, proceed)
    if isinstance(call.state, Held):  # Middleware caught the pause.
        raise Pause
    if reached:  # The receipt keeps to what happened, whatever middleware has made of it.
        return as_observation(call.tool, outcome)
    return recorded or await _concluded(run, call, invocation, as_observation(call.tool, outcome))


def _as_passed(run: Run, call: Call, first: Invocation, passed: ToolCall) -> Invocation | Observation:
    """What to run, now that middleware has had its say."""
    is_changed = passed.name != call.tool or passed.tool_input != call.arguments
    if is_changed and not call.arguments_are_final:
        return _validated(run, call, passed.name, passed.tool_input)
    if call.tool == first.tool.name and call.arguments is first.arguments.json:
        return first
    return _validated(run, call, call.tool, call.arguments)


async def _through_gates(run: Run, call: Call, invocation: Invocation) -> Observation:
    outcome = await gates.check(run, call, invocation)
    if outcome is None:
        work = _execute(run, call, invocation)
        outcome = await (run.tracer.tool(run, work, call) if run.tracer else work)
    return await _concluded(run, call, invocation, outcome) if call.write_keys else outcome


async def _execute(run: Run, call: Call, invocation: Invocation) -> Observation:
    tool = invocation.tool
    work: Awaitable[Observation]
    may_write = invocation.effect != "read"  # A tool that does not say what it does may write.
    if isinstance(tool, SubAgent):
        work = tool.carry_out(run, call)
    elif invocation.writes or isinstance(call.state, Claimed):
        work = effects.perform_once(run, call, invocation)
    elif cache := _cache_for(run, invocation):
        work = _perform_cached(run, invocation, *cache)
        may_write = False
    else:
        work = run.config.tools.perform(invocation)
    try:
        observation = await work
    except Interrupted as interrupted:
        observation = await questions.ask(run, call, invocation, interrupted.question)
    finally:
        if may_write:
            run.facts.may_have_written = True
            await run.session.io(forget_reads, run)
    if tool.source and observation["success"]:
        run.cite(tool.source)
    return observation


def _cache_for(run: Run, invocation: Invocation) -> tuple[str, float] | None:
    """Which cache keeps this call's result, and for how many seconds."""
    plan = run.turn.plan
    own_ttl = invocation.tool.cache_ttl
    if isinstance(plan, RulePlan) and plan.cache_ttl:
        return "scenarios", min(plan.cache_ttl, own_ttl or plan.cache_ttl)
    return ("tools", own_ttl) if own_ttl else None


async def _perform_cached(run: Run, invocation: Invocation, cache_name: str, ttl: float) -> Observation:
    tool = invocation.tool
    cache = run.config.caches[cache_name]
    # A result may depend on the context, the variables and what a ToolContext gives: a guest's thread, files.
    guests_thread = run.thread_id if tool.takes_context and run.user_id is None else None
    mark = await run.session.io(run.root.config.caches.mark, run.user_id)
    messages = run.root.messages if tool.takes_context else []
    files = [message["attachments"] for message in messages if "attachments" in message]
    depends_on = [invocation.arguments.json, run.context, plain(run.variables), guests_thread, files]
    key = (tool, ttl, run.owner, mark, digest(depends_on))
    if isinstance(hit := cache.get(run.user_id, key), tuple):
        return succeeded(tool.name, plain(hit[0]))
    read_at = time.perf_counter()
    observation = await run.config.tools.perform(invocation)
    if observation["success"]:
        cache.put(run.user_id, key, (capped(observation["result"]),), ttl, read_at)
    return observation
