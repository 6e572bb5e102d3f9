"""A dashboard agent: it pins panels for its user, which follow the live data, and keeps a journal.

Run it with `python examples/dashboard.py`. It uses the model that `build_llm()` finds.
"""

import tempfile
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from snowland_agent_base import BaseAgent, Journal, Panels, ToolContext, build_llm, tool
from snowland_agent_base.core.text import printable

PRICES = {"ACME": 12.5, "GLOBEX": 80.0, "INITECH": 3.2}
SHARES = {"ann": {"ACME": 40, "GLOBEX": 5}, "bob": {"INITECH": 900}}
PERSONA = (
    "You keep the user's dashboard. To add a table, call create_panel with the tool get_holdings, "
    "whose rows have the fields symbol, price and shares."
)

console = Console()


@tool(effect="read")
def get_holdings(context: ToolContext) -> list[dict[str, Any]]:
    """The user's stocks, each with its symbol, price and shares."""
    owned = SHARES.get(context.user_id or "", {})
    return [{"symbol": symbol, "price": PRICES[symbol], "shares": count} for symbol, count in owned.items()]


def text(value: object) -> Text:
    """What a model wrote is neither markup nor a terminal command."""
    return Text(printable(str(value)))


def show_dashboard(panels: Panels, user_id: str) -> None:
    listed = panels.list(user_id)
    console.print(f"\nPanels of {user_id}: {len(listed)}")
    for panel in listed:
        computed = panels.compute(panel["id"], user_id)  # No model call.
        table = Table(title=text(computed["title"]))
        for column in computed["columns"]:
            table.add_column(text(column))
        for row in computed["rows"]:
            table.add_row(*map(text, row))
        console.print(table)


def main() -> None:
    llm = build_llm(max_tokens=300)
    with (
        tempfile.TemporaryDirectory() as folder,
        BaseAgent(llm, tools=[get_holdings], system_prompt=PERSONA, use_perception=False) as agent,
    ):
        panels = Panels(Path(folder, "dashboard.db")).attach(agent)
        journal = Journal(Path(folder, "dashboard.db")).attach(agent)

        request = "Add a panel called Holdings with two columns: the symbol, and the value (price * shares)."
        answer = agent.run(request, user_id="ann")["answer"]
        console.print(text(f"ann: {request}\nagent: {answer}"))
        show_dashboard(panels, "ann")

        PRICES["ACME"] = 15.0
        journal.record("system", "price_changed", {"symbol": "ACME", "price": 15.0}, user_id="ann")
        console.print("\nACME rises to 15.")
        show_dashboard(panels, "ann")
        show_dashboard(panels, "bob")

        console.print(text(f"\nWhat ann's next conversation recalls:\n{journal.summary('ann')}"))


if __name__ == "__main__":
    main()
