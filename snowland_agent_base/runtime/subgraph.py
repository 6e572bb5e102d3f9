"""A user's own LangGraph graph, as the decision layer of a sub-agent.

The graph runs in stretches, from its start or one interrupt to its end or the next. Each stretch is a tool
call, so an interrupt is an ordinary approval and what follows it an ordinary write. The graph's checkpoints
travel inside the turn: they are stored with it, in any checkpointer, and go when it ends.
"""

from typing import Any, cast

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables.config import merge_configs, var_child_runnable_config
from langgraph.pregel import Pregel
from langgraph.types import Command

from ..core.errors import ConfigurationError, InputError
from ..core.plain import plain
from ..core.replies import give_up
from ..core.run import Run, current_run
from ..decision import AgentAction
from ..execution import Tool
from .foreign import ReplayedSaver, answer_of, input_maker

MAX_INTERRUPTS = 100
STRETCH_SECONDS = 3600.0


class Interruption(Tool):
    """The approver may give the graph a `reply`. The graph would never see a change to anything else."""

    def _edited(self, asked: dict[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
        if any(key != "reply" and asked.get(key) != value for key, value in edited.items()):
            raise InputError('A graph\'s request cannot be edited; answer it with {"reply": ...}.')
        return asked | edited


class GraphDriver:
    _loopless = True

    def __init__(self, graph: Any, name: str) -> None:
        if not isinstance(graph, Pregel):
            hint = " Call its compile() first." if hasattr(graph, "add_node") else ""
            raise ConfigurationError(
                f"{name!r} must be an agent, a flow or a compiled LangGraph graph; "
                f"got {type(graph).__name__}.{hint}"
            )
        self._graph, self._name, self._make_input = graph, name, input_maker(graph, name)
        options: dict[str, Any] = {"retries": 1, "timeout": STRETCH_SECONDS}
        self.start = Tool(f"{name}.start", self._stretch, **options)
        self.ask = Interruption(f"{name}.interrupt", self._stretch, effect="write", **options)
        self.go_on = Tool(f"{name}.continue", self._stretch, effect="write", **options)
        self.tools = (self.start, self.ask, self.go_on)

    async def decide(self, run: Run, briefing: object) -> list[AgentAction]:
        turn = run._turn
        turn["route"] = "rule"
        if not turn["steps"]:
            # A graph that itself needed approval is a write from its first node on.
            calls = run.parent._turn["calls"] if run.parent else ()
            approved = any(call.get("child") is turn and "approval" in call for call in calls)
            first = self.go_on if approved else self.start
            return [AgentAction(tool=first.name, tool_input={"input": run.input})]
        if "stretch" in run._scratch:
            turn["plan"] = run._scratch.pop("stretch") | {"after": len(turn["steps"])}
        await run._session.save()
        action = self._following(run, turn["steps"][-1], turn["plan"] or {})
        return [AgentAction(final_answer=give_up(run, "", action)) if isinstance(action, str) else action]

    def _following(self, run: Run, step: dict[str, Any], state: dict[str, Any]) -> AgentAction | str:
        """What to do after a call, or why the graph cannot go on."""
        outcome, number = step["observation"], len(run.steps)
        refused = outcome.get("status") in ("rejected", "expired") and step["action"]["tool"] == self.ask.name
        if refused and state["interrupt"]:
            return AgentAction(
                tool=self.go_on.name, tool_input=step["action"]["tool_input"] | {"reply": False}
            )
        if not outcome["success"]:
            return str(outcome["error"])
        if isinstance(outcome["result"], str):
            return AgentAction(final_answer=outcome["result"])
        if state.get("after") != number:
            return "This part of the graph has already run, and its state was lost; it is not run again."
        if number > MAX_INTERRUPTS:
            return f"The graph was interrupted more than {MAX_INTERRUPTS} times."
        # The number keeps two interrupts that ask the same from counting as one write.
        asked = {"input": run.input, "number": number, "request": state["request"]}
        return AgentAction(tool=self.ask.name, tool_input=asked)

    async def _stretch(self, input: str, number: int = 0, request: Any = None, reply: Any = True) -> Any:
        """Run the graph until it ends, which gives text, or is interrupted."""
        run = cast(Run, current_run())
        state = run._turn["plan"] or {}
        saver = ReplayedSaver(state.get("log", []), getattr(self._graph.checkpointer, "serde", None))
        graph, config = self._graph.copy({"checkpointer": saver}), _config(run)
        given = self._make_input(input)
        if number:
            given = Command(resume={state["interrupt"]: reply}) if state["interrupt"] else None
        output = await graph.ainvoke(given, config, durability="exit")
        stopped = await graph.aget_state(config)
        if not stopped.next and not stopped.interrupts:
            return answer_of(output, input)
        first = next(iter(stopped.interrupts), None)  # None at a breakpoint, such as `interrupt_before`.
        request = plain(first.value if first else {"next": stopped.next})
        run._scratch["stretch"] = {"log": saver.log, "interrupt": first and first.id, "request": request}
        return {"interrupted": True}


def _config(run: Run) -> Any:
    """Keeps the caller's callbacks, but not its place in a graph: interrupts must stop here."""
    outer = var_child_runnable_config.get() or {}
    var_child_runnable_config.set(None)  # Only in this tool call's own copy of the context.
    address = {"thread_id": run.thread_id, "user_id": run.user_id}
    return merge_configs(
        {"callbacks": outer.get("callbacks")}, {"callbacks": [_Usage(run.usage)], "configurable": address}
    )


class _Usage(BaseCallbackHandler):
    """Counts the graph's own model calls into the run's usage."""

    run_inline = True

    def __init__(self, usage: dict[str, Any]) -> None:
        self._usage = usage

    def on_llm_end(self, response: Any, **_: Any) -> None:
        message = getattr(response.generations[0][0], "message", None)
        given, usage = getattr(message, "usage_metadata", None) or {}, self._usage
        usage["model_calls"] += 1
        for key in ("input_tokens", "output_tokens"):
            usage[key] = None if usage[key] is None or key not in given else usage[key] + given[key]
