"""An agent as a tool. Its turn is stored inside the call, so it pauses and resumes with its caller."""

from collections.abc import Callable

from ..core.errors import Pause
from ..core.plain import to_json
from ..state.calls import Call, Delegated
from ..state.config import Config
from ..state.records import Observation, failed, succeeded
from ..state.run import Run
from ..state.thread import Thread
from ..state.turn import Turn
from ..tools import Tool

MAX_AGENT_DEPTH = 8


class SubAgent(Tool[..., str | None]):
    """It sees nothing of its caller's conversation. `ask` answers a call that comes from outside any run."""

    guesses_its_effect = False  # Its own calls meet the gates.

    def __init__(
        self, name: str, config: Config, ask: Callable[[str], str | None], description: str | None = None
    ) -> None:
        def hand_over(input: str = "") -> str | None:
            """Hand the request to another agent.

            Args:
                input: The request; by default the user's message.
            """
            return ask(input)

        super().__init__(name, hand_over, description=description or f"Ask the {name} agent.", retries=1)
        self.config = config

    def new_turn(self, run: Run, text: str) -> Turn:
        return Turn(text, run.context, attachments=run.turn.attachments)

    async def serve(self, run: Run, turn: Turn) -> None:
        """Take the sub-agent's turn as far as it goes."""
        await self.config.serve(run.child(self.config, turn, Thread(run.thread_id, run.user_id)))

    async def carry_out(self, run: Run, call: Call) -> Observation:
        if len(run.lineage()) > MAX_AGENT_DEPTH:
            return failed(self.name, f"Agents are nested more than {MAX_AGENT_DEPTH} deep.")
        if isinstance(call.state, Delegated):
            turn = call.state.turn
        else:
            turn = self.new_turn(run, call.arguments.get("input") or run.input)
            call.delegate(turn)
        await self.serve(run, turn)
        if turn.next == "paused":
            raise Pause
        if turn.success and turn.answer is not None:
            return succeeded(self.name, turn.answer)
        # The caller must learn what ran before it stopped: that may have been the refund.
        ran = [
            f"{message['name']} {to_json(message['tool_input'])}: {message['content']}"
            for message in turn.messages
            if message["role"] == "tool"
        ]
        return failed(self.name, "\n".join((turn.answer or "It was interrupted.", *ran)))
