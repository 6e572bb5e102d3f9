"""A dry run of perception and the cascade, on a thread of its own that is then dropped."""

from ..agent import BaseAgent
from ..core import waiting
from ..core.errors import describe
from ..core.plain import JsonObject, plain
from ..decision import AgentAction, DecisionLayer
from ..decision.briefing import Briefing
from ..decision.knowledge import as_hit, citation
from ..decision.rules import Proposal, Shortcut
from ..loop.steps import perceive
from ..state.choices import RulePlan
from ..state.run import Run
from ..writes.policy import required_approval
from .apprentice import apprentice_of
from .rehearsal import rehearse, settled_action

Report = JsonObject
TOP_K = 5


def explain(agent: BaseAgent, text: str, user_id: str | None, context: object, triage: bool) -> Report:
    """Input middleware, hooks and rules' functions run; tools and the main model do not."""
    agent.wiring.check()
    apprentice = apprentice_of(agent.wiring.rules)
    routines = None if apprentice is None else apprentice.routines()
    report: Report = plain(rehearse(agent, lambda run: _explain(agent, run, triage), text, user_id, context))
    return report | {"routines": routines}


async def _explain(agent: BaseAgent, run: Run, triage: bool) -> Report:
    turn = run.turn
    rules: list[Report] = []
    if await perceive(run) != "decide":
        winner = await _winner(run, "rule", "input middleware", settled_action(run))
    else:
        rules, won = await _cascade(agent, run, triage)
        winner = won or await _winner(run, "model" if agent.llm is not None else "fallback", None, None)
    scores = getattr(agent.perception, "intent_scores", None) if run.perception else None
    intents = await waiting.call_either(scores, run.input) if scores else ()
    return {
        "input": run.input,
        "perception": run.perception,
        "intents": [{"intent": name, "score": score} for name, score in intents],
        "intent_threshold": getattr(agent.perception, "threshold", None),
        "rules": rules,
        "knowledge": await _knowledge(agent, run),
        "skills": _skills(agent, run),
        "tools": list(agent.wiring.tools.offered(run)),
        "degraded": turn.degraded,
        "winner": winner,
    }


async def _cascade(agent: BaseAgent, run: Run, triage: bool) -> tuple[list[Report], Report | None]:
    """Rules below the winner are tried too, to show what it overshadows."""
    if not isinstance(agent.decision, DecisionLayer):
        return [], await _winner(run, "model", type(agent.decision).__name__, None)
    briefing = Briefing(run, agent.wiring)
    await briefing.prepare()
    rows = []
    winner = None
    for rule in agent.decision.rules:
        skills = list(run.turn.skills)
        if rule.route == "triage" and (winner or not triage):
            verdict = "not asked"
            proposal = Proposal(None, "an earlier rule wins" if winner else "--triage calls the light model")
        else:
            verdict, proposal = await _try(run, rule, briefing)
        if proposal.action and winner:
            run.use_skills(skills)
        elif proposal.action:
            verdict = "wins"
            plan = proposal.plan or RulePlan(rule.name)
            winner = await _winner(run, rule.route, plan.rule, proposal.action, plan)
        rows.append({"route": rule.route, "name": rule.name, "verdict": verdict, "reason": proposal.why})
    return rows, winner


async def _try(run: Run, rule: Shortcut, briefing: Briefing) -> tuple[str, Proposal]:
    try:
        proposal = await rule.propose(run, briefing)
    except Exception as error:
        return "fails", Proposal(None, describe(error))
    return "matches" if proposal.action else "passes", proposal


async def _winner(
    run: Run, route: str, name: str | None, action: AgentAction | None, plan: RulePlan | None = None
) -> Report:
    tool = action.tool if action else None
    return {
        "route": route,
        "name": None if route in ("faq", "cache") or name == route else name,
        "action": action and action.to_dict(),
        "slots": plan.slots if plan else {},
        "later_tools": plan.tools[bool(tool) :] if plan else [],
        "needs_approval": bool(action and tool and await required_approval(run, tool, action.tool_input)),
    }


async def _knowledge(agent: BaseAgent, run: Run) -> list[Report] | None:
    if agent.knowledge_base is None:
        return None
    try:
        hits = map(as_hit, await waiting.call_either(agent.knowledge_base.search, run.input) or ())
        return [{"source": citation(hit), "text": hit["text"], "score": hit.get("score")} for hit in hits]
    except Exception as error:
        run.degrade("knowledge", error)
        return None


def _skills(agent: BaseAgent, run: Run) -> Report | None:
    if not agent.skills.names:
        return None
    ranking: Report = agent.skills.explain(run.input, TOP_K).to_dict()
    candidates = {candidate["skill"]: candidate for candidate in ranking["candidates"]}
    for name in run.turn.skills:
        unranked = {"skill": name, "score": 0.0, "closeness": None, "terms": [], "reason": None}
        candidate = candidates.setdefault(name, unranked)
        candidate["reason"] = candidate["reason"] or "scenario"
    active = run.turn.skills
    return ranking | {"candidates": [c | {"active": name in active} for name, c in candidates.items()]}
