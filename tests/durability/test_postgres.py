"""Postgres as it is really run: behind a pooler, at a stricter isolation, and falling silent."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from snowland_agent_base import GraphAgent, LedgerError
from tests.support.proxy import StallingProxy, pgbouncer

from .shop import Shop


def through(url, server, port):
    return url.replace(f":{server.port}/", f":{port}/")


def busy_day(url):
    """Three workers start together, and each refund is asked for on two threads at once."""
    shop = Shop(GraphAgent, url)
    agents = [shop.agent(gated=False) for _ in range(3)]

    def ask(number):
        return shop.say(agents[number % 3], f"A{number // 2} 5", f"t{number}", user_id="ann")

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ask, range(60)))
    shop.close()
    assert all(result["success"] for result in results)
    assert sorted(shop.refunds) == sorted((f"A{number}", 5) for number in range(30))


def start_together(url, workers):
    """Each worker's first message, all at once, on a database that has no tables yet."""
    shop = Shop(GraphAgent, url)
    agents = [shop.agent() for _ in range(workers)]
    with closing(shop), ThreadPoolExecutor(workers) as pool:
        results = pool.map(lambda number: shop.say(agents[number], "hello", f"t{number}"), range(workers))
        return [result["answer"] for result in results]


@pytest.mark.real
def test_more_workers_than_the_pooler_has_connections_start_together(postgres_server, postgres_url):
    with pgbouncer(postgres_server.port) as port:
        assert start_together(through(postgres_url, postgres_server, port), 10) == ["Noted: hello"] * 10


@pytest.mark.real
def test_workers_that_wait_do_not_hold_up_the_one_that_builds_indexes(postgres_url, monkeypatch):
    # A build waits for each transaction that it finds in mid-statement. LangGraph's three seldom find one.
    builds = [f"CREATE INDEX CONCURRENTLY extra_{number} ON checkpoints (type)" for number in range(200)]
    monkeypatch.setattr(PostgresSaver, "MIGRATIONS", [*PostgresSaver.MIGRATIONS, *builds])
    assert start_together(postgres_url, 10) == ["Noted: hello"] * 10


@pytest.mark.real
def test_it_works_behind_pgbouncer_in_transaction_mode(postgres_server, postgres_url):
    with pgbouncer(postgres_server.port) as port:
        busy_day(through(postgres_url, postgres_server, port))


@pytest.mark.real
def test_it_works_where_serializable_is_the_default(postgres_url):
    busy_day(f"{postgres_url}?options=-c%20default_transaction_isolation%3Dserializable")


@pytest.mark.real
def test_connections_that_fall_silent_are_cut_and_renewed(postgres_server, postgres_url, monkeypatch, caplog):
    monkeypatch.setattr("snowland_agent_base.store.postgres_pool.STATEMENT_SECONDS", 1.0)
    with StallingProxy(postgres_server.port) as proxy:
        shop = Shop(GraphAgent, through(postgres_url, postgres_server, proxy.port))
        agent = shop.agent(gated=False)
        shop.say(agent, "hello")
        shop.after.append(proxy.stall)
        assert shop.say(agent, "A1 5")["success"] and shop.refunds == [("A1", 5)]
        assert "did not answer" in caplog.text

        monkeypatch.setattr("snowland_agent_base.store.database.BUSY_SECONDS", 0.1)
        proxy.stalls_new_ones = True
        proxy.stall()
        with pytest.raises(LedgerError, match="Postgres"):
            agent.pending_approvals()
        proxy.stalls_new_ones = False
        shop.close()


def test_our_sqlite_files_are_for_their_owner_alone(open_shop, tmp_path):
    shop = open_shop("sqlite")
    shop.say(shop.agent(), "A1 5")
    assert {file.stat().st_mode & 0o777 for file in tmp_path.glob("agent.db*")} == {0o600}
