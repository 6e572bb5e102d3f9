import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from snowland_agent_base import BaseAgent, Panels, Tool
from snowland_agent_base.testing import tool_call


def holdings(least: int = 0):
    rows = [{"symbol": "A", "price": 1.5, "shares": 2}, {"symbol": "B", "price": 4, "shares": 1}]
    return {"stocks": [row for row in rows if row["shares"] >= least]}


HOLDINGS = Tool("holdings", holdings, effect="read")


def test_the_limit_on_panels_holds_across_workers(build, database_url):
    def model(messages):
        return "OK" if messages[-1].type == "tool" else tool_call("create_panel", title="x", tool="holdings")

    agents = [build(BaseAgent, model, tools=[HOLDINGS]) for _ in range(4)]
    panels = [Panels(database_url).attach(agent) for agent in agents][0]  # noqa: RUF015

    def pin(number, user="ann"):
        return agents[number % 4].run("Pin it", user_id=user)["steps"][0]["observation"]["error"]

    with ThreadPoolExecutor(8) as pool:
        errors = list(filter(None, pool.map(pin, range(56))))

    assert errors == ["PanelError: A user can have 50 panels; archive one first."] * 6
    assert len(panels.list("ann")) == 50 and pin(0, "bob") is None
    panels.archive(panels.list("ann")[7]["id"], "ann")
    assert pin(0) is None


def test_format_1_opens_whole(build, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript((Path(__file__).parent / "format-1.sql").read_text("utf-8"))
    panels = Panels(tmp_path / "old.db").attach(build(BaseAgent, tools=[HOLDINGS]))

    def tables(user):
        computed = [panels.compute(panel["id"], user) for panel in panels.list(user)]
        return [(table["title"], table["columns"], table["rows"]) for table in computed]

    assert tables("ann") == [
        ("持仓", ["市值"], [[3.0]]),
        ("Total", ["市值"], [[7.0]]),
    ]  # A third is archived.
    assert tables(None) == [("Count", ["count"], [[2]])]
