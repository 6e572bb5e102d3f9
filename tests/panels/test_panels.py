import asyncio
import json
import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from snowland_agent_base import (
    BaseAgent,
    ConfigurationError,
    Middleware,
    PanelError,
    PanelNotFoundError,
    Panels,
    Tool,
    ToolContext,
    current_run,
)
from snowland_agent_base.testing import FakeChatModel, tool_call

VALUE = [{"title": "Stock", "expr": "symbol"}, {"title": "市值", "expr": "price * shares"}]


def create(**fields):
    return tool_call("create_panel", **{"title": "Holdings", "tool": "holdings"} | fields)


def observed(result):
    return result["steps"][0]["observation"]


@pytest.fixture
def stocks():
    return {"ann": [{"symbol": "A", "price": 1.1, "shares": 3}], "bob": []}


@pytest.fixture
def holdings(stocks):
    def read(context: ToolContext, least: int = 0):
        assert current_run().user_id == context.user_id
        return [row for row in stocks[context.user_id] if row["shares"] >= least]

    return Tool("holdings", read, effect="read", cache_ttl=3600)


def test_a_panel_is_created_recomputed_listed_and_archived(make_agent, ask, holdings, stocks, database_url):
    def with_id(name):
        return lambda _: tool_call(name, panel_id=panel["id"])

    script = [create(columns=VALUE, arguments={"least": 1}), "Made."]
    script += [[tool_call("list_panels")], with_id("show_panel"), with_id("archive_panel"), "Gone."]
    agent = make_agent(script, tools=[holdings])
    assert agent.panels is None
    Panels(database_url).attach(agent)

    assert observed(ask(agent, "Pin my holdings", user_id="ann"))["result"]["rows"] == [["A", 3.3]]
    [panel] = agent.panels.list("ann")
    stocks["ann"] += [{"symbol": "B", "price": 2, "shares": 5}, {"symbol": "C", "price": 9, "shares": 0}]
    table = {"id": panel["id"], "title": "Holdings", "columns": ["Stock", "市值"], "total_rows": 2}
    table["rows"] = [["A", 3.3], ["B", 10]]
    assert agent.panels.compute(panel["id"], "ann") == table
    assert asyncio.run(agent.panels.acompute(panel["id"], "ann")) == table

    results = [step["observation"]["result"] for step in ask(agent, "Drop it", user_id="ann")["steps"][:3]]
    assert results == [[{"id": panel["id"], "title": "Holdings", "tool": "holdings"}], table, "Archived."]
    assert agent.panels.list("ann") == []
    with pytest.raises(LookupError):
        agent.panels.compute(panel["id"], "ann")


@pytest.mark.parametrize("other", ["bob", None])
def test_a_panel_is_its_owners_alone(make_agent, ask, holdings, other):
    names = ("show_panel", "archive_panel")
    script = [create(), "Made.", lambda _: [tool_call(name, panel_id=panel["id"]) for name in names], "No."]
    panels = Panels(":memory:").attach(agent := make_agent(script, tools=[holdings]))
    ask(agent, "Pin it", user_id="ann")
    [panel] = panels.list("ann")

    steps = ask(agent, "Show and drop it", user_id=other)["steps"][:2]

    assert all("There is no panel" in step["observation"]["error"] for step in steps)
    assert panels.list(other) == [] and panels.list("ann") == [panel]
    for panel_id in (panel["id"], "\x00\ud800", "x" * 10_000, None):
        with pytest.raises(PanelNotFoundError):
            panels.compute(panel_id, other)


def column(expr):
    return {"columns": [{"title": "x", "expr": expr}]}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tool": "sell"}, "effect 'read'"),
        ({"tool": "unmarked"}, "effect 'read'"),
        ({"tool": "missing"}, "Those are: holdings"),
        ({"tool": "list_panels"}, "effect 'read'"),
        ({"tool": "gated"}, "needs approval"),
        ({"arguments": {"least": 7}}, "needs approval"),
        ({"arguments": {"user_id": "bob"}}, "Invalid arguments for holdings"),
        ({"arguments": {"least": "9" * 20_000}}, "10,000 characters"),
        ({"transform": "median"}, "rows, count, sum"),
        ({"title": " "}, "title"),
        ({"rows_key": "items"}, "no key 'items'"),
        ({"columns": [{"title": str(n), "expr": "price"} for n in range(31)]}, "at most 30"),
        ({"columns": VALUE * 2}, "same title"),
        (column("__import__('os')"), "Only these functions"),
        (column("price.real"), "Attribute is not allowed"),
        (column("9 ** 9 ** 9"), "too large"),
        (column("(" * 99 + "1" + ")" * 99), "nested"),
        (column("cost * 2"), "The fields are: symbol, price, shares"),
        (column("symbol * 2"), "no value in any row"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recipe_is_refused_with_its_cause(build, holdings, fields, cause):
    ran = []
    effects = {"sell": "write", "unmarked": None, "gated": "read"}
    agent = build(
        BaseAgent,
        [create(**fields), "Sorry."],
        tools=[holdings, *(Tool(name, lambda: ran.append(1), effect=e) for name, e in effects.items())],
        approval_tools=["gated"],
        require_approval=lambda tool, arguments: arguments.get("least") == 7,
        approver=lambda request: True,
    )
    panels = Panels(":memory:").attach(agent)

    assert cause in observed(agent.run("Pin it", user_id="ann"))["error"]
    assert panels.list("ann") == [] and ran == []


def test_guards_and_changes_to_the_tool_bind_every_recompute(make_agent, ask, holdings):
    class Members(Middleware):
        async def tool(self, run, call, proceed):
            await asyncio.sleep(0)
            if call.name == "holdings" and not run.context.get("member"):
                raise PermissionError(f"{run.user_id} is not a member")
            return await proceed(call)

    agent = make_agent([create(), "Made."], tools=[holdings]).use(Members())
    panels, member = Panels(":memory:").attach(agent), {"member": True}
    panel_id = observed(ask(agent, "Pin it", user_id="ann", context=member))["result"]["id"]

    assert panels.compute(panel_id, "ann", context=member)["rows"] == [["A", 1.1, 3]]
    with pytest.raises(PanelError, match="ann is not a member"):
        panels.compute(panel_id, "ann")
    agent.approval_tools.add("holdings")
    with pytest.raises(PanelError, match="needs approval"):
        panels.compute(panel_id, "ann", context=member)
    agent.register_tool("holdings", lambda: 1, effect="write")
    with pytest.raises(PanelError, match="effect 'read'"):
        panels.compute(panel_id, "ann", context=member)


async def test_an_async_tool_is_read_on_the_callers_loop(make_agent):
    loop = asyncio.get_running_loop()

    async def holdings():
        return {"same": asyncio.get_running_loop() is loop}

    agent = make_agent([create(), "Made."], tools=[Tool("holdings", holdings, effect="read")])
    panels = Panels(":memory:").attach(agent)
    made = observed(await agent.arun("Pin it"))["result"]
    assert made["rows"] == (await panels.acompute(made["id"], None))["rows"] == [[True]]


def pinned(results, transforms=None, **fields):
    """The outcome of making a panel over the first result, and a function that recomputes it."""
    source = Tool("holdings", lambda: results.pop(0) if len(results) > 1 else results[0], effect="read")
    agent = BaseAgent(FakeChatModel([create(**fields), "Made."]), tools=[source], use_perception=False)
    panels = Panels(":memory:", transforms=transforms).attach(agent)
    observation = observed(agent.run("Pin it"))
    return observation, lambda: panels.compute(observation["result"]["id"], None)


@dataclass
class Stock:
    price: Decimal
    shares: int


def sqlite_rows():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    rows = connection.execute("SELECT 1.1 AS price, 3 AS shares").fetchall()
    connection.close()
    return rows


ROW = {"price": 1.1, "shares": 3}


@pytest.mark.parametrize(
    "result",
    [
        ROW,
        {"page": 1, "tags": ["a"], "stocks": [ROW]},
        {**ROW, "trades": [{"day": 1}]},
        {"A": ROW},
        json.dumps([ROW]),
        [{"price": "1.10", "shares": "3"}],
        [Stock(Decimal("1.10"), 3)],
        [namedtuple("Row", "price shares")(1.1, 3)],
        sqlite_rows(),
    ],
)
def test_results_as_tools_really_return_them(result):
    assert pinned([result], **column("price * shares"))[1]()["rows"] == [[3.3]]


def test_cells_are_plain_and_gaps_stay_empty():
    rows = [
        {"no": "007", "unit price": Decimal("2.50"), "n": 2, "on": date(2026, 1, 2), "buyer": {"name": "安"}},
        {"no": "x" * 5000, "unit price": float("nan"), "n": 0, "off": 1},
    ]
    exprs = ["no", "unit price", "4 / n", "on", "buyer_name", "off or 0"]
    _, compute = pinned([rows], columns=[{"title": expr, "expr": expr} for expr in exprs])
    assert compute()["rows"] == [
        ["007", 2.5, 2.0, "2026-01-02", "安", 0],
        ["x" * 999 + "…", None, None, None, None, 1],
    ]


def test_transforms_see_every_row_and_tables_are_limited():
    rows = [{"price": 0.1, "shares": n % 2 + 1} for n in range(3000)]
    made, compute = pinned([rows])
    assert (len(made["result"]["rows"]), len(compute()["rows"]), compute()["total_rows"]) == (20, 1000, 3000)
    assert pinned([rows], transform="count")[1]()["rows"] == [[3000]]
    assert pinned([rows], transform="sum", **column("price * shares"))[1]()["rows"] == [[450.0]]
    assert pinned([rows], {"last": lambda data: data[-1]}, transform="last")[1]()["rows"] == [[0.1, 2]]
    assert "IndexError" in pinned([[]], {"last": lambda data: data[-1]}, transform="last")[0]["error"]
    assert "20,000 rows" in pinned([range(10**12)])[0]["error"]
    assert "at most 30 columns" in pinned([dict.fromkeys(range(31), 1)])[0]["error"]


def test_the_list_that_holds_the_rows_is_chosen_once():
    both = {"stocks": [ROW], "errors": [{"code": 1}]}
    assert "stocks, errors" in pinned([both])[0]["error"]
    assert pinned([both], rows_key="errors")[1]()["rows"] == [[1]]
    assert pinned([{"stocks": []}, both], **column("price"))[1]()["rows"] == [[1.1]]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.decimals() | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "b", ""]), inner),
        max_leaves=8,
    ),
    st.sampled_from(["rows", "count", "sum"]),
    st.sampled_from([{}, column("a * 2"), column("value + 1")]),
)
def test_any_result_gives_a_json_table_or_a_panel_error(result, transform, columns):
    made, compute = pinned([result], transform=transform, **columns)
    if made["success"]:
        table = json.loads(json.dumps(compute(), allow_nan=False))
        assert all(len(row) == len(table["columns"]) for row in table["rows"])
    else:
        assert made["error"].startswith("PanelError")


def test_a_setup_that_cannot_work_is_refused(build):
    with pytest.raises(ConfigurationError, match="database URL"):
        Panels(None)
    with pytest.raises(ConfigurationError, match="plain function"):
        Panels(":memory:", transforms={"top": 3})
    with pytest.raises(ConfigurationError, match="attach"):
        Panels(":memory:").compute("x", "ann")
    with pytest.raises(ConfigurationError, match="one agent"):
        Panels(":memory:").attach(build(BaseAgent)).attach(build(BaseAgent))
    with pytest.raises(ConfigurationError, match="list_panels"):
        Panels(":memory:").attach(build(BaseAgent, tools={"list_panels": lambda: "none"}))
