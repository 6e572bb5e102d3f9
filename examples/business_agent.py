"""A business agent as a subclass: its own persona, context, rule and tool, on the unchanged loop.

Run it with `python examples/business_agent.py`. It uses the model that `build_llm()` finds.
"""

from typing import Any

from snowland_agent_base import AgentAction, BaseAgent, Rule, ToolContext, build_llm, current_run

GUESTS = {
    "ann": {"name": "Ann", "tier": "gold", "checkout_time": "14:00", "blocked": False},
    "bob": {"name": "Bob", "tier": "basic", "checkout_time": "11:00", "blocked": True},
}
BOOKINGS = {("ann", "R204"): "a double room for 3 nights, with breakfast"}


class HotelAgent(BaseAgent):
    def __init__(self, llm: Any) -> None:
        super().__init__(llm, use_perception=False)
        self.register_tool("get_booking", self.get_booking, effect="read")
        self.add_rule(
            Rule(
                "blocked account",
                lambda text, ctx: ctx["guest"]["blocked"],
                AgentAction(final_answer="Your account is on hold. Please call the front desk."),
            )
        )

    def get_booking(self, booking_id: str, call: ToolContext) -> str:
        """Look up a booking by its number."""
        # Who asks comes from the run, so the model cannot reach another guest's booking.
        return BOOKINGS.get((str(call.user_id), booking_id), "This guest has no such booking.")

    def _build_prompt_context(self, user_input: str, perception_result: Any) -> dict[str, Any]:
        """Rules get all of this. The model gets the keys that are added here."""
        return {**super()._build_prompt_context(user_input, perception_result), "guest": _guest()}

    def _build_system_prompt(self, user_input: str, perception_result: Any) -> str:
        return f"You are the concierge of a hotel, talking to {_guest()['name']}. Answer in one sentence."


def _guest() -> dict[str, Any]:
    run = current_run()
    assert run is not None and run.user_id is not None
    return GUESTS[run.user_id]


def main() -> None:
    conversation = [
        ("ann", "What is my checkout time?"),
        ("ann", "What does booking R204 include?"),
        ("bob", "What does booking R204 include?"),
    ]
    with HotelAgent(build_llm()) as agent:
        for user_id, message in conversation:
            result = agent.run(message, user_id=user_id)
            print(f"{user_id}: {message}\nagent ({result['route']}): {result['answer']}\n")


if __name__ == "__main__":
    main()
