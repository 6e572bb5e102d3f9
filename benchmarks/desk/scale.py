"""What each listing and sweep costs in a large ledger, as a multiple of its cost in one of 1,000.

The large one has as many threads, decisions, settled writes and closed handoffs as asked for, and a tenth as
many pending requests and open handoffs. Its rows are copies of real ones. Each figure is the quickest of
several calls, made in turns on both ledgers. The short form counts SQLite's instructions instead of seconds.
"""

import time

from benchmarks.trials.children import Child

from .shop import new_agent

FAULTS = ("more than twice",)
SMALL = 1000
PAGE = 25
REPEATS = 60
_DAY = 86400


def run(new_url, folder, size, random):
    ratios = Child(_compare, new_url(), new_url(), folder / "bank", size).result()
    return {"rows": size, "more than twice": sum(ratio > 2 for ratio in ratios.values())} | ratios


def _compare(small_url, large_url, bank, size):
    agents = [_filled(small_url, bank, SMALL), _filled(large_url, bank, size)]
    counts_instructions = size < 100_000 and small_url.startswith("sqlite")
    cost = _instructions if counts_instructions else _seconds
    calls = [_calls(agent) for agent in agents]
    ratios = {}
    for name in calls[0]:
        rounds = range(2 if counts_instructions else REPEATS)
        costs = [[cost(agent, own[name]) for agent, own in zip(agents, calls, strict=True)] for _ in rounds]
        small, large = map(min, zip(*costs, strict=True))
        ratios[name] = round(large / small, 2)
    yield ratios


def _calls(agent):
    def listing(method, status, **filters):
        assert method(status, limit=PAGE, **filters), (status, filters)
        return lambda: method(status, limit=PAGE, **filters)

    find = agent.find_approvals
    return {
        "pending": listing(find, "pending"),
        "pending, a late page": listing(find, "pending", after=find(limit=70).next),
        "pending, by role": listing(find, "pending", roles=["supervisor"]),
        "pending, of a role with none": lambda: find(roles=["director"], limit=PAGE),
        "pending, of one thread": listing(find, "pending", thread_id="waiting7"),
        "past": listing(find, "past"),
        "past, a late page": listing(find, "past", after=find("past", limit=900).next),
        "past, of one user": listing(find, "past", user_id="done7"),
        "past, of a status with none": lambda: find("withdrawn", limit=PAGE),
        "past, by approver": listing(find, "past", approver="ada"),
        "search, a rare word": listing(find, "past", search="done7"),
        "search, a common word": listing(find, "pending", search="refund"),
        "open handoffs": listing(agent.handoffs, "open"),
        "closed handoffs": listing(agent.handoffs, "closed"),
        "a user's threads": lambda: agent.threads("done7"),
        "unknown outcomes": agent.unknown_effects,
        "settlements": lambda: agent.settlements(PAGE),
        "failed notifications": agent.failed_notifications,
        "expiry sweep": lambda: agent.ledger.approvals.due(50),
        "dead-run sweep": agent.recover,
        "prune": lambda: agent.prune(_DAY),
    }


def _seconds(agent, call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _instructions(agent, call):
    counted = []
    connection = agent.ledger.database.connection
    connection.set_progress_handler(lambda: counted.append(None), 1)
    call()
    connection.set_progress_handler(None, 1)
    return len(counted)


def _filled(url, bank, size):
    agent = new_agent(url, bank)
    agent.run("A1 5", thread_id="done", user_id="done")
    agent.resume(True, "done", approver="ada")
    agent.run("A2 500", thread_id="waiting", user_id="waiting")
    for thread in ("done", "waiting"):
        agent.hand_off(thread)
    agent.hand_back("done")
    agent.close()
    agent.wiring.clock.start = lambda: None  # Its work would be counted into whichever call it met.
    database = agent.ledger.database
    # The thread that waits has done so for longer than `prune` is asked to keep one.
    database.run(
        "UPDATE snowland_threads SET expires_at = expires_at - ? WHERE user_id = 'waiting'", (2 * _DAY,)
    )
    database.run("UPDATE snowland_approvals SET is_indexed = 0")
    database.run(
        "UPDATE snowland_effects SET settled_how = 'person', settled_as = status, settled_at = created_at"
    )
    for table in ("threads", "approvals", "effects", "handoffs"):
        for thread, count in {"done": size, "waiting": size // 10}.items():
            for row in database.run(f"SELECT * FROM snowland_{table} WHERE thread_id = ?", (thread,)):
                _run_long(database, url, _copying(f"snowland_{table}", row, count))
    agent.find_approvals(search="refund")
    assert agent.prune(_DAY) == []
    if url.startswith("postgres"):
        _run_long(database, url, "VACUUM ANALYZE")
    return agent


def _copying(table, row, count):
    values = {name: name for name in row}
    values |= {name: f"{name} || n" for name in row if name in ("id", "call_id", "thread_id", "user_id")}
    values |= {name: f"{name} - n / 1000.0" for name in row if name in ("listed_at", "created_at")}
    return (
        f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        f"INSERT INTO {table} ({', '.join(values)}) "
        f"SELECT {', '.join(values.values())} FROM {table}, numbers WHERE thread_id = '{row['thread_id']}'"
    )


def _run_long(database, url, statement):
    """The ledger's own connections to Postgres give a statement only seconds."""
    if url.startswith("sqlite"):
        database.run(statement)
        return
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)
