"""A dry run of perception and the cascade, on a thread of its own that is then dropped."""

from typing import Any

from ..core import waiting
from ..core.errors import describe
from ..core.plain import new_id, plain
from ..core.run import Run, active_run
from ..core.state import Thread, new_turn
from ..decision import AgentAction, DecisionLayer
from ..decision.layer import checked
from ..decision.rules import Shortcut
from ..runtime.briefing import AgentBriefing
from ..runtime.inputs import checked_context, checked_id, checked_text
from ..runtime.knowledge import as_hit, citation
from ..runtime.session import Threads
from ..runtime.toolbox import needs_approval
from ..steps import perceive

Report = dict[str, Any]
TOP_K = 5


def explain(agent: Any, text: str, user_id: str | None, context: Any, triage: bool) -> Report:
    """Input middleware, hooks and rules' functions run; tools and the main model do not."""
    agent._check()
    turn = new_turn(checked_text(text), checked_context(context))
    run = Run(agent, turn, Thread(new_id(), checked_id(user_id, "user_id")))
    run._session = Threads(agent).session(run.thread_id, run.user_id)
    token = active_run.set(run)
    try:
        report: Report = plain(waiting.finish(_explain(run, triage)))
    finally:
        active_run.reset(token)
    return report


async def _explain(run: Run, triage: bool) -> Report:
    agent, turn, rules = run.agent, run._turn, list[Report]()
    if await perceive(run) != "decide":
        call = turn["calls"][0] if turn["calls"] else None
        settled = AgentAction("", call["tool"], call["tool_input"]) if call else None
        winner = await _winner(
            run, "rule", "input middleware", settled or AgentAction(final_answer=turn["answer"])
        )
    else:
        rules, won = await _cascade(run, triage)
        winner = won or await _winner(run, "model" if agent.llm is not None else "fallback", None, None)
    scores = getattr(agent.perception, "intent_scores", None) if run.perception else None
    intents = await waiting.call_either(scores, run.input) if scores else ()
    return {
        "input": run.input,
        "perception": run.perception,
        "intents": [{"intent": name, "score": score} for name, score in intents],
        "intent_threshold": getattr(agent.perception, "threshold", None),
        "rules": rules,
        "knowledge": await _knowledge(run),
        "skills": _skills(run),
        "tools": list(agent._toolbox.offered(run)),
        "degraded": turn["degraded"],
        "winner": winner,
    }


async def _cascade(run: Run, triage: bool) -> tuple[list[Report], Report | None]:
    """Rules below the winner are tried too, to show what it overshadows."""
    decision, rows, winner = run.agent.decision, [], None
    if not isinstance(decision, DecisionLayer):
        return [], await _winner(run, "model", type(decision).__name__, None)
    briefing = AgentBriefing(run)
    await briefing.prepare()
    for rule in decision.rules:
        action, skills = None, list(run._turn["skills"])
        if rule._route == "triage" and (winner or not triage):
            verdict, reason = (
                "not asked",
                "an earlier rule wins" if winner else "--triage calls the light model",
            )
        else:
            action, verdict, reason = await _try(run, rule, briefing.context)
        if action and winner:
            run._turn["skills"] = skills
        elif action:
            verdict, winner = (
                "wins",
                await _winner(run, rule._route, (run._turn["plan"] or {})["rule"], action),
            )
        rows.append({"route": rule._route, "name": rule.name, "verdict": verdict, "reason": reason})
    return rows, winner


async def _try(run: Run, rule: Shortcut, context: dict[str, Any]) -> tuple[AgentAction | None, str, str]:
    run._turn["route"], run._turn["plan"] = rule._route, {"rule": rule.name}
    run._scratch["why"] = ""
    try:
        action = await rule._plan(run, context)
        return action and checked(action), "matches" if action else "passes", run._scratch["why"]
    except Exception as error:
        return None, "fails", describe(error)


async def _winner(run: Run, route: str, name: str | None, action: AgentAction | None) -> Report:
    plan = (run._turn["plan"] or {}) if action else {}
    tool = action.tool if action else None
    return {
        "route": route,
        "name": None if route in ("faq", "cache") or name == route else name,
        "action": action and action.to_dict(),
        "slots": plan.get("slots", {}),
        "later_tools": plan.get("tools", [])[bool(tool) :],
        "needs_approval": bool(action and tool and await needs_approval(run, tool, action.tool_input)),
    }


async def _knowledge(run: Run) -> list[Report] | None:
    if run.agent.knowledge_base is None:
        return None
    try:
        hits = map(as_hit, await waiting.call_either(run.agent.knowledge_base.search, run.input) or ())
        return [{"source": citation(hit), "text": hit["text"], "score": hit.get("score")} for hit in hits]
    except Exception as error:
        run._degrade("knowledge", error)
        return None


def _skills(run: Run) -> Report | None:
    if not run.agent.skills.names:
        return None
    ranking: Report = run.agent.skills.explain(run.input, TOP_K).to_dict()
    candidates = {candidate["skill"]: candidate for candidate in ranking["candidates"]}
    for name in run._turn["skills"]:
        unranked = {"skill": name, "score": 0.0, "closeness": None, "terms": [], "reason": None}
        candidate = candidates.setdefault(name, unranked)
        candidate["reason"] = candidate["reason"] or "scenario"
    active = run._turn["skills"]
    return ranking | {"candidates": [c | {"active": name in active} for name, c in candidates.items()]}
