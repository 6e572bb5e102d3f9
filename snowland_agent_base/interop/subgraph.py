"""A user's own LangGraph graph, as the decision layer of a sub-agent.

The graph runs in stretches, from its start or one interrupt to its end or the next. Each stretch is a tool
call, so an interrupt is an ordinary approval and what follows it an ordinary write. The graph's checkpoints
travel inside the turn: they are stored with it, in any checkpointer, and go when it ends.
"""

from dataclasses import dataclass
from typing import cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.pregel import Pregel
from langgraph.types import Command

from ..core.errors import ConfigurationError, InputError
from ..core.plain import JsonObject, plain
from ..decision.briefing import Briefing
from ..decision.layer import Chooser
from ..state.calls import Delegated
from ..state.choices import AgentAction, Choice, GraphPlan
from ..state.run import Run, current_run
from ..tools import Tool, ToolOptions
from .foreign import ReplayedSaver, answer_of, input_maker

MAX_INTERRUPTS = 100
STRETCH_SECONDS = 3600.0


class Interruption(Tool):
    """The approver may give the graph a `reply`. The graph would never see a change to anything else."""

    def edited(self, asked: JsonObject, edit: JsonObject) -> JsonObject:
        if any(key != "reply" and asked.get(key) != value for key, value in edit.items()):
            raise InputError('A graph\'s request cannot be edited; answer it with {"reply": ...}.')
        return asked | edit


class _Opening(Tool):
    """The first stretch. A graph's name does not tell whether it writes."""

    guesses_its_effect = False


@dataclass(slots=True)
class _Stretch:
    """Where the graph stopped in this run."""

    plan: GraphPlan | None = None


class GraphDriver(Chooser):
    def __init__(self, graph: object, name: str) -> None:
        if not isinstance(graph, Pregel):
            hint = " Call its compile() first." if hasattr(graph, "add_node") else ""
            raise ConfigurationError(
                f"{name!r} must be an agent, a flow or a compiled LangGraph graph; "
                f"got {type(graph).__name__}.{hint}"
            )
        self._graph = graph
        self._make_input = input_maker(graph, name)
        options: ToolOptions = {"retries": 1, "timeout": STRETCH_SECONDS}
        self.start = _Opening(f"{name}.start", self._stretch, **options)
        self.ask = Interruption(f"{name}.interrupt", self._stretch, **options | {"effect": "write"})
        self.go_on = Tool(f"{name}.continue", self._stretch, **options | {"effect": "write"})
        self.tools = (self.start, self.ask, self.go_on)

    async def choose(self, run: Run, briefing: Briefing) -> Choice:
        if not run.steps:
            # A graph that itself needed approval is a write from its first node on.
            first = self.go_on if _was_approved(run) else self.start
            return Choice([AgentAction(tool=first.name, tool_input={"input": run.input})], "rule")
        plan = run.local(_Stretch).plan or _stored_plan(run)
        action = self._following(run, plan)
        if isinstance(action, str):
            return Choice([AgentAction(final_answer=action)], "rule", plan, success=False, checkpoint=True)
        return Choice([action], "rule", plan, checkpoint=True)

    def _following(self, run: Run, plan: GraphPlan | None) -> AgentAction | str:
        """What to do after a call, or why the graph cannot go on."""
        number = len(run.steps)
        action = run.steps[-1]["action"]
        outcome = run.steps[-1]["observation"]
        assert outcome is not None
        refused = outcome.get("status") in ("rejected", "expired") and action["tool"] == self.ask.name
        if refused and plan and plan.interrupt_id:
            return AgentAction(tool=self.go_on.name, tool_input=action["tool_input"] | {"reply": False})
        if not outcome["success"]:
            return str(outcome["error"])
        if isinstance(outcome["result"], str):
            return AgentAction(final_answer=outcome["result"])
        if plan is None or plan.after != number:
            return "This part of the graph has already run, and its state was lost; it is not run again."
        if number > MAX_INTERRUPTS:
            return f"The graph was interrupted more than {MAX_INTERRUPTS} times."
        # The number keeps two interrupts that ask the same from counting as one write.
        asked = {"input": run.input, "number": number, "request": plan.request}
        return AgentAction(tool=self.ask.name, tool_input=asked)

    async def _stretch(
        self, input: str, number: int = 0, request: object = None, reply: object = True
    ) -> object:
        """Run the graph until it ends, which gives text, or is interrupted."""
        run = cast(Run, current_run())
        plan = _stored_plan(run)
        saver = ReplayedSaver(
            plan.checkpoints if plan else [], getattr(self._graph.checkpointer, "serde", None)
        )
        graph = self._graph.copy({"checkpointer": saver})
        config = _config(run)
        given = self._make_input(input)
        if number:
            given = Command(resume={plan.interrupt_id: reply}) if plan and plan.interrupt_id else None
        output = await graph.ainvoke(given, config, durability="exit")
        stopped = await graph.aget_state(config)
        if not stopped.next and not stopped.interrupts:
            return answer_of(output, input)
        first = next(iter(stopped.interrupts), None)  # None at a breakpoint, such as `interrupt_before`.
        request = plain(first.value if first else {"next": stopped.next})
        run.local(_Stretch).plan = GraphPlan(
            saver.log, first.id if first else None, request, len(run.steps) + 1
        )
        return {"interrupted": True}


def _stored_plan(run: Run) -> GraphPlan | None:
    return run.turn.plan if isinstance(run.turn.plan, GraphPlan) else None


def _was_approved(run: Run) -> bool:
    calls = run.parent.turn.calls if run.parent else []
    return any(call.state == Delegated(run.turn) and call.passed for call in calls)


def _config(run: Run) -> RunnableConfig:
    """Keeps the caller's callbacks, but not its place in a graph: interrupts must stop here."""
    outer = var_child_runnable_config.get() or {}
    var_child_runnable_config.set(None)  # Only in this tool call's own copy of the context.
    address = {"thread_id": run.thread_id, "user_id": run.user_id}
    return merge_configs(
        {"callbacks": outer.get("callbacks")}, {"callbacks": [_Usage(run)], "configurable": address}
    )


class _Usage(BaseCallbackHandler):
    """Counts the graph's own model calls into the run's usage."""

    run_inline = True

    def __init__(self, run: Run) -> None:
        self._run = run

    def on_llm_end(self, response: LLMResult, **_: object) -> None:
        message = getattr(response.generations[0][0], "message", None)
        given = getattr(message, "usage_metadata", None) or {}
        self._run.usage["model_calls"] += 1
        self._run.count_tokens(given.get("input_tokens"), given.get("output_tokens"))
