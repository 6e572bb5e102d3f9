"""`snowland chat`: talk to an agent."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, cast

import typer

from ..core.errors import ApprovalError, InputError, SnowlandError, ThreadAccessError, describe
from ..core.plain import JsonObject, new_id
from ..core.text import normalize
from ..state.records import ApprovalRecord, Decision, Event, Result
from ..state.run import current_run
from .support import console, project_agent, shown
from .transcript import DEMO_AGENT, TurnView, label, load_agent, own_screen, row, show_warnings

if TYPE_CHECKING:
    from ..agent import BaseAgent
    from ..graph import GraphAgent

_QUESTION = "chat.question"
_APPROVER = "chat"
_CHOICES = {
    **dict.fromkeys(("a", "approve", "y", "yes", "是", "同意", "批准"), "approve"),
    **dict.fromkeys(("r", "reject", "n", "no", "否", "拒绝"), "reject"),
    **dict.fromkeys(("e", "edit", "修改"), "edit"),
}


def command(
    agent: Annotated[
        str | None,
        typer.Argument(help="module:name or file.py:name.", show_default="this project's, or the demo shop"),
    ] = None,
    user: Annotated[str | None, typer.Option(help="The user id to talk as.")] = None,
    thread: Annotated[str | None, typer.Option(help="A conversation to start or to continue.")] = None,
) -> None:
    """Talk to an agent, and decide its approvals."""
    from ..core.inputs import checked_id

    agent = agent or project_agent() or DEMO_AGENT
    user = checked_id(user, "--user")
    thread = checked_id(thread, "--thread")
    with own_screen() as warnings:
        if agent == DEMO_AGENT:
            from ..llm import choose_llm

            row("model", str(choose_llm()))
        with load_agent(agent) as loaded:
            _Chat(loaded, user, thread or new_id(), warnings).run()


def _read(prompt: str) -> str:
    """A line from the keyboard or a pipe. Raises `EOFError` at the end."""
    if not sys.stdin.isatty():
        line = sys.stdin.readline()
        if not line:
            raise EOFError
        if line := line.lstrip("\ufeff").strip():
            row(prompt, line)
        return line
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` its editing keys and history)
    try:
        return input(f"{label(prompt).plain}  ").strip()
    except (EOFError, KeyboardInterrupt):
        console.print()
        raise


class _Chat:
    def __init__(self, agent: "BaseAgent", user_id: str | None, thread_id: str, warnings: list[str]) -> None:
        self.agent = agent
        self.user_id = user_id
        self.thread_id = thread_id
        self.warnings = warnings
        self.can_pause = hasattr(agent, "resume")
        self.replies: dict[str, SimpleQueue[Decision]] = {}
        if not self.can_pause and agent.approver is None:
            agent.approver = self._approver

    @property
    def _pausing_agent(self) -> "GraphAgent":
        """Only an agent that can pause has requests that wait."""
        return cast("GraphAgent", self.agent)

    def run(self) -> None:
        row("thread", f"{self.thread_id} (/new starts another, /quit leaves, Ctrl-C stops a turn)", "dim")
        with suppress(EOFError):
            if self.can_pause:
                waiting = self._pausing_agent.pending_approvals(self.thread_id)
                self._settle([request for request in waiting if request["user_id"] == self.user_id])
            while True:
                console.print()
                while not (text := _read("you")):
                    pass
                if text in ("/quit", "/exit"):
                    return
                if text == "/new":
                    self.thread_id = new_id()
                    row("thread", self.thread_id, "dim")
                else:
                    self._turn(text)

    def _turn(self, text: str) -> None:
        try:
            self._settle(self._answer(text)["approvals"])
        except (EOFError, ThreadAccessError):
            raise
        except Exception as error:  # The agent is the user's own code; the conversation can go on.
            row("error", str(error) if isinstance(error, SnowlandError) else describe(error))

    def _answer(self, text: str) -> Result:
        stream = self.agent.stream_events(text, thread_id=self.thread_id, user_id=self.user_id)
        view = TurnView()
        try:
            events = iter(stream)
            while request := self._watch(events, view):
                self.replies[request["id"]].put(self._decide_now(request))
        except KeyboardInterrupt:
            stream.abort()
        finally:
            while self.replies:  # No worker may be left waiting for an answer.
                self.replies.popitem()[1].put({"approved": False})
        view.sum_up(stream.output)
        show_warnings(self.warnings)
        return stream.output

    def _watch(self, events: Iterator[Event], view: TurnView) -> ApprovalRecord | None:
        """Show events until the run ends, or until it puts a request to us."""
        with view:
            for event in events:
                if event["type"] == _QUESTION:
                    return event["approval"]
                view.show(event)
        return None

    def _approver(self, request: ApprovalRecord) -> Decision:
        """Called on a worker. The main thread does the asking, since only it can be interrupted."""
        reply = self.replies[request["id"]] = SimpleQueue[Decision]()
        run = current_run()
        assert run is not None
        run.emit(_QUESTION, approval=request)
        return reply.get()

    def _decide_now(self, request: ApprovalRecord) -> Decision:
        try:
            return self._ask(request)
        except EOFError:
            return {"approved": False, "reason": "Nobody was there to decide."}

    def _settle(self, requests: list[ApprovalRecord]) -> None:
        """Decide a paused turn's requests, and those that follow from them."""
        try:
            while requests:
                if any(vote["approver"] == _APPROVER for vote in requests[0]["votes"]):
                    remedy = f"snowland approvals approve AGENT {requests[0]['id']} --by NAME"
                    role = f" --role {requests[0]['role']}" if requests[0]["role"] else ""
                    row("approval", f"It still needs another person: {remedy}{role}")
                    requests = requests[1:]
                    continue
                decision = self._ask(requests[0])
                try:
                    requests = self._resume(decision, requests[0])["approvals"]
                except InputError as error:
                    row("error", str(error))
                except ApprovalError as error:  # It expired, or was decided elsewhere.
                    row("error", str(error))
                    requests = requests[1:]
        except (KeyboardInterrupt, EOFError) as error:
            if left := self._pausing_agent.pending_approvals(self.thread_id):
                row("approval", f"Left pending: {', '.join(request['id'] for request in left)}")
            if isinstance(error, EOFError):
                raise

    def _resume(self, decision: Decision, request: ApprovalRecord) -> Result:
        """Whoever is at the terminal counts as one person with the role that is asked for."""
        with TurnView() as view:
            stream = self._pausing_agent.resume(
                decision,
                self.thread_id,
                approval_id=request["id"],
                approver=_APPROVER,
                roles=[request["role"]] if request["role"] else [],
                version=request["version"],
            )
            for event in stream:
                view.show(event)
        view.sum_up(stream.output)
        show_warnings(self.warnings)
        return stream.output

    def _ask(self, request: ApprovalRecord) -> Decision:
        """The arguments are shown whole, and only a clear yes approves them."""
        row("approval", f"{request['tool']} {shown(request['tool_input'])}")
        while True:
            row("", "[a]pprove, [e]dit, or [r]eject with an optional reason?")
            word, _, rest = _read("decide").partition(" ")
            choice = _CHOICES.get(normalize(word))
            rest = rest.strip()
            if choice == "reject":
                return {"approved": False, "reason": rest or None}
            if choice == "approve" and not rest:  # "a refund for A1002 too" is no approval.
                return {"approved": True}
            if choice == "edit":
                try:
                    return {"approved": True, "tool_input": self._edited(request, rest)}
                except (ValueError, RecursionError) as error:
                    row("error", str(error))

    def _edited(self, request: ApprovalRecord, given: str) -> JsonObject:
        if not given:
            row("", 'The values to change, as JSON, such as {"amount": 5}. The call then runs.')
        try:
            changes = json.loads(given or _read("edit"))
        except ValueError:
            changes = None
        if not isinstance(changes, dict):
            raise InputError("That is not a JSON object.")
        edited = {**request["tool_input"], **changes}
        for tool in self.agent.list_tools():
            if tool.name == request["tool"]:
                tool.validate(edited)
        return edited
