"""The five steps, written once for both agents, sync and async.

    perceive -> decide -> act -> (approve -> act) -> decide ... -> respond

Each step works on the run's turn and names the next. A turn ends at `done`, or rests at `paused`.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from .core import waiting
from .core.errors import Aborted, ConfigurationError
from .core.plain import plain
from .core.replies import give_up, with_writes
from .core.run import Run
from .core.state import Call, is_frozen, is_ready
from .core.text import storable
from .decision import AgentAction, DecisionLayer
from .decision.layer import checked
from .decision.prompt import aside
from .decision.tokens import finish_tokens, retract_tokens
from .messages import user_message
from .runtime import approvals, turns
from .runtime.briefing import AgentBriefing
from .runtime.calls import carry_out


async def perceive(run: Run) -> str:
    """Take the message in: input middleware, then language, intent and entities, then skills."""
    turn, agent = run._turn, run.agent
    heard = run.input if "continues" in turn else await _hear(run, run.input)
    if isinstance(heard, str):
        turn["input"] = heard
    if "continues" not in turn:
        turn["messages"].append(user_message(run.input))
        if run.parent is None:
            run.emit("message", text=run.input)
    if run.parent is None:
        run._thread.turns.append(turn)
    if isinstance(heard, AgentAction):
        turn["route"] = "rule"
        return turns.take(run, [checked(heard)])
    if agent.perception is not None:
        try:
            seen = plain(await waiting.call_either(agent.perception.perceive, run.input))
            if not isinstance(seen, dict | None):
                raise ConfigurationError(f"`perceive` returned {type(seen).__name__}, not a dict.")
            turn["perception"] = seen
            run.emit("perception", perception=run.perception)
        except Exception as error:
            run._degrade("perception", error)
    await agent._disclosure.activate(run)
    turn["next"] = "decide"
    if run.parent is None:
        await run._session.save()  # From here on, a crash loses no message.
    return "decide"


async def decide(run: Run) -> str:
    """Choose the next calls or the answer: by a rule if one applies, else by the model."""
    turn = run._turn
    if run._session.quiet or ("once" in turn and turn["steps"]):
        return "respond"
    while True:
        if run._stream is not None and (settled := await _take_steering(run)):
            return turns.take(run, [settled])
        actions = await _consult(run)
        # Steering that came during the model's call outdates what the model decided.
        if run._stream is None or not run._stream._steering or turn["answer"] is not None:
            break
    if actions and not actions[0].is_final:
        retract_tokens(run)
    return turns.take(run, actions)


async def approve(run: Run) -> str:
    """Ask for a decision on each call that the gate holds. If none can go ahead, pause."""
    turn = run._turn
    for call in turn["calls"]:
        if call.get("approval") == "held":
            await approvals.request(run, call)
    return "act" if any(map(is_ready, turn["calls"])) else await turns.conclude(run)


async def act(run: Run) -> str:
    """Carry out the next call, or several at once if they only read."""
    turn, tools = run._turn, run.agent._toolbox.offered(run)
    batch: list[tuple[Call, str | None]] = []
    for call in filter(is_ready, turn["calls"]):
        effect = tools[call["tool"]].effect if call["tool"] in tools else None
        if batch and not effect == batch[0][1] == "read":
            break
        batch.append((call, effect))
    started = time.perf_counter()
    for call, _ in batch if run._listeners else ():
        made = {"id": call["id"], "tool": call["tool"], "tool_input": plain(call["tool_input"])}
        run.emit("action", **made, resumed=is_frozen(call))
    work = [carry_out(run, call) for call, _ in batch]
    outcomes = [await work[0]] if len(work) == 1 else await waiting.gather(work)
    for (call, effect), outcome in zip(batch, outcomes, strict=True):
        if outcome is not None:
            turns.observe(run, call, outcome, effect, time.perf_counter() - started)
    if any(map(is_ready, turn["calls"])):
        return "act"
    if turn["answer"] is not None:
        return "respond"
    return "approve" if turn["calls"] else "decide"


async def respond(run: Run) -> str:
    """Give the answer: answer middleware, then store the turn, tell the listeners, and remember."""
    turn, agent = run._turn, run.agent
    if turn["answer"] is None:
        return await turns.conclude(run)
    answer = await agent._chains["answer"](run, with_writes(run, turn["answer"]), _unchanged)
    if not isinstance(answer, str):
        raise ConfigurationError(f"`answer` middleware returned {type(answer).__name__}, not text.")
    answer = turn["answer"] = storable(answer)
    if turn["steps"] and turn["steps"][-1]["observation"] is None:
        turn["steps"][-1]["action"]["final_answer"] = answer
    withheld = {"withheld": True} if turn["messages"] and "withheld" in turn["messages"][-1] else {}
    turn["messages"].append({"role": "assistant", "content": answer, **withheld})
    following = await turns.conclude(run)
    run._abort = None  # The answer stands: there is nothing left to stop.
    if run.parent is None and run._listeners:
        finish_tokens(run, answer)
        run.emit("answer", text=answer, route=turn["route"], **withheld)
    if turn["success"]:
        await agent._learn(run, answer)
    return following


STEPS: dict[str, Callable[[Run], Awaitable[str]]] = {
    step.__name__: step for step in (perceive, decide, approve, act, respond)
}


async def advance(run: Run, steps: dict[str, Callable[[Run], Awaitable[str]]] = STEPS) -> None:
    """Take the step that the turn names."""
    turn, name = run._turn, run._turn["next"]
    try:
        if run._stream is not None:
            await run._stream._keep_pace()
        if run._abort is not None and run._abort.done() and name not in ("perceive", "respond"):
            raise Aborted
        turn["next"] = await steps[name](run)
    except Aborted:
        turns.stop(run, "aborted")
        turn["route"] = turn["route"] or "fallback"
        run._abort = None
        turn["next"] = "act" if any(map(is_ready, turn["calls"])) else "respond"
    if run._stream is not None:
        run._stream._add_value(run)


async def _unchanged(value: Any) -> Any:
    return value


async def _hear(run: Run, text: str) -> str | AgentAction:
    heard = await run.agent._chains["input"](run, text, _unchanged)
    if not isinstance(heard, str | AgentAction):
        raise ConfigurationError(
            f"`input` middleware returned {type(heard).__name__}, not text or an action."
        )
    return storable(heard) if isinstance(heard, str) else heard


async def _take_steering(run: Run) -> AgentAction | None:
    turn = run._turn
    while run._stream._steering:
        heard = await _hear(run, run._stream._steering.popleft())
        turn["route"], turn["plan"], turn["tried"] = "model", None, [["", 0, True] for _ in turn["tried"]]
        if isinstance(heard, AgentAction):
            return checked(heard)
        turn["messages"].append(aside(heard, turn["rounds"]))
        run._scratch["steered"] = True
        run.emit("steer", text=heard)
    return None


async def _consult(run: Run) -> list[AgentAction]:
    turn, decision, briefing = run._turn, run.agent.decision, AgentBriefing(run)
    await briefing.prepare()
    # The package's own deciders keep their own limits, and wait only through the run.
    if getattr(decision.decide, "__func__", None) is DecisionLayer.decide or hasattr(decision, "_loopless"):
        actions: list[AgentAction] = await decision.decide(run, briefing)
        return actions
    rounds = turn["rounds"]
    if rounds >= run.agent.max_steps:
        give_up(run, "step_limit")
        return []
    try:
        decided = await waiting.call_either(decision.decide, run, briefing, abort=run._abort)
        actions = [checked(action) for action in (decided if isinstance(decided, list) else [decided])]
    except Exception as error:
        run._degrade("decision", error)
        turn["route"], actions = "fallback", [AgentAction(final_answer=give_up(run, "fallback"))]
    turn["route"], turn["rounds"] = turn["route"] or "model", rounds + 1
    return actions
