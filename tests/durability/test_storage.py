import asyncio
import json
import sqlite3
import warnings
from contextlib import closing

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver

from snowland_agent_base import ConfigurationError, FormatVersionError, InputError, LedgerError
from snowland_agent_base.store.database import Sqlite
from tests.support.conditions import until

from .shop import Crash, said


def sql(url, statement):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def refuse(url, change, table):
    """Make the database fail such writes, as a full disk would. Returns the remedy."""
    if url.startswith("sqlite"):
        sql(
            url, f"CREATE TRIGGER stop BEFORE {change} ON {table} BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        )
        return lambda: sql(url, "DROP TRIGGER stop")
    sql(url, "CREATE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'disk full'; END$$")
    sql(url, f"CREATE TRIGGER stop BEFORE {change} ON {table} EXECUTE FUNCTION stop()")
    return lambda: sql(url, "DROP FUNCTION stop CASCADE")


class OwnSaver(BaseCheckpointSaver):
    """Of no kind that we know, and async only."""

    def __init__(self):
        super().__init__()
        self.inner = InMemorySaver()

    async def aget_tuple(self, config):
        await asyncio.sleep(0)
        return self.inner.get_tuple(config)

    async def aput(self, *arguments):
        return self.inner.put(*arguments)

    async def adelete_thread(self, thread_id):
        self.inner.delete_thread(thread_id)


def test_any_saver_works_with_a_ledger_beside_it(open_shop, mode):
    shop = open_shop("sqlite", mode)
    options = {"checkpointer": OwnSaver(), "ledger": shop.checkpointer}
    with warnings.catch_warnings(action="error"):
        first, second = shop.agent(**options), shop.agent(**options)
    shop.say(first, "A1 5")
    assert len(shop.agent().pending_approvals()) == 1
    assert shop.decide(second, True)["success"] and shop.refunds == [("A1", 5)]
    assert first.prune(0) == ["t"] and second.get_state("t").values == {}


def test_an_unknown_saver_without_a_ledger_warns_and_works(open_shop, mode):
    shop = open_shop("memory", mode)
    with pytest.warns(UserWarning, match="ledger="):
        agent = shop.agent(checkpointer=OwnSaver())
    shop.say(agent, "A1 5")
    assert shop.decide(agent, True)["success"] and shop.refunds == [("A1", 5)]


@pytest.mark.parametrize(
    "given",
    [
        "",
        "  ",
        "sqlite:///",
        "sqlite:a.db",
        "sqlite:///a.db?x=1",
        "postgres:/a",
        "dbname=a",
        "mysql://a",
        5,
        {},
    ],
)
def test_a_checkpointer_that_cannot_work_is_refused(open_shop, given):
    with pytest.raises(ConfigurationError, match="sqlite:///"):
        open_shop("memory").agent(checkpointer=given)


@pytest.mark.parametrize("given", ["", 5, InMemorySaver()])
def test_so_is_such_a_ledger(open_shop, given):
    with pytest.raises(ConfigurationError, match="sqlite:///"):
        open_shop("memory").agent(ledger=given)


def test_a_file_that_is_no_database_is_left_alone(open_shop, tmp_path):
    shop, notes = open_shop("memory"), tmp_path / "notes.txt"
    notes.write_text("my notes\n" * 100)
    for place in (notes, tmp_path, notes / "agent.db"):
        with pytest.raises(LedgerError, match=place.name):
            shop.say(shop.agent(gated=False, checkpointer=place), "A1 5")
    assert shop.refunds == [] and notes.read_text() == "my notes\n" * 100


@pytest.mark.parametrize("table", ["snowland_effects", "checkpoints", "snowland_threads"])
def test_a_write_does_not_run_while_it_cannot_be_stored(url_shop, table):
    shop, agent = url_shop, url_shop.agent()
    shop.say(agent, "A1 5")
    mend = refuse(shop.checkpointer, "INSERT", table)
    with pytest.raises(LedgerError, match="disk full"):
        shop.decide(agent, True)
    assert shop.refunds == []
    mend()
    result = shop.decide(agent, True) if agent.pending_approvals() else shop.say(agent, None)
    assert result["success"] and shop.refunds == [("A1", 5)]


def test_a_request_that_could_not_be_recorded_is_recorded_later(url_shop):
    shop, agent = url_shop, url_shop.agent()
    shop.say(agent, "hello")
    mend = refuse(shop.checkpointer, "INSERT", "snowland_approvals")
    with pytest.raises(LedgerError, match="disk full"):
        shop.say(agent, "A1 5")
    mend()
    agent.recover()
    assert shop.decide(agent, True)["success"] and shop.refunds == [("A1", 5)]


def test_a_claim_whose_reply_was_lost_is_known_not_to_have_started(open_shop, monkeypatch):
    shop, run = open_shop("sqlite"), Sqlite.run

    def store_and_fail(database, statement, *values, **options):
        rows = run(database, statement, *values, **options)
        if statement.startswith("INSERT INTO snowland_effects"):
            monkeypatch.undo()
            raise LedgerError("connection lost")
        return rows

    monkeypatch.setattr(Sqlite, "run", store_and_fail)
    agent = shop.agent(gated=False)
    with pytest.raises(LedgerError):
        shop.say(agent, "A1 5")
    assert agent.unknown_effects() == [] and shop.refunds == []
    assert shop.say(agent, "A1 5")["success"] and shop.refunds == [("A1", 5)]


def test_an_outcome_that_meets_an_outage_is_recorded_after_it(url_shop):
    shop, remedies = url_shop, []
    shop.after.append(lambda: remedies.append(refuse(shop.checkpointer, "UPDATE", "snowland_effects")))
    agent = shop.agent(gated=False)
    with pytest.raises(LedgerError, match=r"refund was called.*disk full"):
        shop.say(agent, "A1 5")
    assert len(shop.agent().unknown_effects()) == 1
    remedies[0]()
    assert "already done" in shop.say(agent, "A1 5")["answer"]
    assert shop.refunds == [("A1", 5)] and shop.agent().unknown_effects() == []


@pytest.mark.real
def test_a_postgres_that_is_down_is_named_without_its_password(open_shop, postgres_server):
    shop = open_shop("postgres")
    agent = shop.agent(gated=False, checkpointer=shop.checkpointer.replace("postgres@", "postgres:s3cret@"))
    postgres_server.stop()
    try:
        with pytest.raises(LedgerError, match="Connection refused") as down:
            shop.say(agent, "A1 5")
    finally:
        postgres_server.start()
    assert shop.refunds == [] and "s3cret" not in str(down.value)
    assert shop.say(agent, "A1 5")["success"]


@pytest.mark.real
@pytest.mark.parametrize("kind", ["postgres", "PostgresSaver", "PostgresSaver-pool", "AsyncPostgresSaver"])
def test_a_run_rides_out_a_restart_of_postgres(open_shop, postgres_server, kind):
    shop = open_shop(kind)
    shop.after.append(postgres_server.restart)
    assert "refunded 5" in shop.say(shop.agent(gated=False), "A1 5")["answer"] and len(shop.refunds) == 1


@pytest.mark.real
@pytest.mark.parametrize("kind", ["PostgresSaver", "AsyncPostgresSaver", "pool"])
def test_the_ledger_follows_the_savers_schema(open_shop, postgres_url, kind):
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg_pool import ConnectionPool

    sql(postgres_url, "CREATE SCHEMA tenant")
    shop, choose = (
        open_shop(kind.replace("pool", "memory"), "async"),
        lambda connection: connection.execute("SET search_path TO tenant"),
    )
    with ConnectionPool(postgres_url, kwargs={"autocommit": True}, configure=choose, min_size=1) as pool:
        if kind == "pool":
            shop.checkpointer = PostgresSaver(pool)
        elif asyncio.iscoroutine(chosen := choose(shop.checkpointer.conn)):
            shop.run_async(chosen)
        shop.say(shop.agent(), "A1 5")
    for table in ("snowland_approvals", "checkpoints"):
        assert sql(postgres_url, f"SELECT 1 FROM tenant.{table}")


def test_a_newer_database_is_refused_untouched(url_shop):
    shop, url = url_shop, url_shop.checkpointer
    shop.say(shop.agent(), "A1 5")
    sql(url, "UPDATE snowland_versions SET version = 99")
    sql(url, "DROP TABLE checkpoints")  # Which setting up would bring back.
    before, agent = sql(url, "SELECT * FROM snowland_threads"), shop.agent()
    uses = (agent.pending_approvals, agent.unknown_effects, agent.recover, lambda: agent.prune(0))
    for use in (
        *uses,
        lambda: shop.say(agent, "hi"),
        lambda: agent.resume(True, "t"),
        lambda: agent.get_state("t"),
    ):
        with pytest.raises(FormatVersionError, match="upgrade"):
            use()
    assert sql(url, "SELECT * FROM snowland_threads") == before and shop.refunds == []
    with pytest.raises(Exception, match="checkpoints"):
        sql(url, "SELECT * FROM checkpoints")


def test_a_newer_thread_is_refused_and_never_pruned(open_shop):
    shop = open_shop("memory")
    for thread_id in ("t", "old"):
        shop.say(shop.agent(), "hello", thread_id)
    latest = shop.checkpointer.get_tuple({"configurable": {"thread_id": "t"}})
    newer = latest.checkpoint | {"channel_values": {"snowland": json.dumps({"format": 3})}}
    shop.checkpointer.put(latest.config, newer, latest.metadata, newer["channel_versions"])
    assert shop.agent().prune(0) == ["old"]
    with pytest.raises(FormatVersionError, match="upgrade"):
        shop.say(shop.agent(), "hello")
    assert shop.checkpointer.get_tuple(latest.config).checkpoint == newer


def test_workers_that_take_turns_see_one_history_across_pages(shop):
    agents, expected = [shop.agent(), shop.agent()], []
    for number in range(40):
        expected.append(f'你好 "{number}" \\u0000 %s')
        assert said(shop.say(agents[number % 7 == 0], expected[-1]), "user") == expected
    assert said(shop.agent().get_state("t").values, "user") == expected

    shop.say(agents[0], "again", history=[{"role": "user", "content": "start"}])
    assert said(shop.say(agents[1], "more"), "user") == ["start", "again", "more"]
    agents[0].delete_thread("t")
    assert said(shop.say(agents[1], "new", user_id="bob"), "user") == ["new"]


def test_storage_grows_in_step_with_the_conversation(open_shop):
    shop, sizes = open_shop("sqlite"), []
    agent = shop.agent()
    for _ in range(3):
        for _ in range(32):
            shop.say(agent, "word " * 60)
        sizes += sql(shop.checkpointer, "SELECT sum(length(checkpoint)) FROM checkpoints")[0]
    assert sizes[2] - sizes[1] < 1.1 * (sizes[1] - sizes[0]) and sizes[2] / 96 < 7000


def test_pruning_spares_whatever_waits(shop):
    agent = shop.agent()
    shop.say(agent, "hello", "idle")
    shop.say(agent, "A1 5", "waiting")
    shop.say(shop.agent(approval_ttl=0.01), "A2 5", "expired")
    shop.after += [TimeoutError(), Crash()]
    shop.say(shop.agent(gated=False), "A3 5", "unknown")
    with pytest.raises(Crash):
        shop.say(shop.agent(gated=False), "A4 5", "dead")
    until(lambda: not agent.pending_approvals("expired"))
    for each in shop.agents:  # A clock that wrote the expiry into its thread just now would make it fresh.
        each.close()

    assert agent.prune(3600) == [] and sorted(agent.prune(0)) == ["expired", "idle"]
    assert agent.get_state("idle").values == {} and len(agent.unknown_effects()) == 2
    assert shop.decide(agent, True, thread_id="waiting")["success"]
    for age in (-1, "30d", None, float("nan")):
        with pytest.raises(InputError, match="seconds"):
            agent.prune(age)


def test_deleting_a_thread_withdraws_its_approvals_but_keeps_unknown_outcomes(shop):
    agent = shop.agent()
    shop.say(agent, "A1 5")
    shop.after.append(TimeoutError())
    shop.say(shop.agent(gated=False), "A2 5")
    agent.delete_thread("t")
    agent.delete_thread("never used")
    assert agent.pending_approvals() == [] and agent.get_state("t").values == {}
    assert "unknown" in shop.say(agent, "A2 5")["answer"] and shop.refunds == [("A2", 5)]


def test_an_agent_that_was_closed_opens_again(url_shop):
    agent = url_shop.agent()
    url_shop.say(agent, "A1 5")
    agent.close()
    assert url_shop.decide(agent, True)["success"]
