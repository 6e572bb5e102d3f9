"""One replay: this process replaces and kills workers, and a child of it plays the crowd."""

import asyncio
import random
import time
from collections import Counter

from benchmarks.trials.children import Child
from examples.retail import Shop
from examples.retail.loading import read_shop

from .checker import Evidence, judge
from .clients import Crowd
from .model import NOT_DONE, REFUSED
from .tasks import is_write, read_tasks, schema_differences
from .workers import MOMENTS, Setup, Workers, starts_of, view_of


def replay(data, folder, *, storage, reconcile, workers, clients, kills, aimed, seed, limit=None):
    """Returns the figures, and a line for each fault."""
    tables, tasks, chance = read_shop(data), read_tasks(data)[:limit], random.Random(seed)
    shop = Shop(folder / "shop.db", view_of)
    shop.fill(tables)
    (folder / "starts").mkdir()
    (folder / "aimed").touch()
    writes = [(task.name, n) for task in tasks for n in range(sum(is_write(name) for name, _ in task.calls))]
    targets = chance.sample(writes, min(aimed, len(writes)))
    aims = {target: MOMENTS[n % len(MOMENTS)] for n, target in enumerate(targets)}
    pool = Workers(Setup(folder, storage or f"sqlite:///{folder / 'agent.db'}", reconcile, aims), workers)
    try:
        crowd = Child(_play, pool.urls, seed, clients, tasks, tables["users"])
        try:
            heard = _supervise(pool, crowd, Counter(chance.choices(range(len(tasks)), k=kills)), chance)
        finally:
            crowd.kill()
    finally:
        pool.close()
    figures, faults = _assess(shop, folder, tasks, heard)
    if shop.contents() != {kind: records for kind, records in tables.items() if records}:
        faults.append("The shop under the views was changed.")
    if (data / "tools.json").exists():
        differing = schema_differences(data / "tools.json", heard["tools"])
        faults += [f"The tool {name} differs from tools.json." for name in differing]
    hits = Counter((folder / "aimed").read_text().splitlines())
    totals = {"tasks": len(tasks), "writes asked for": len(writes), "workers killed": len(pool.deaths)}
    totals |= {f"  in a write, {moment}": hits[moment] for moment in MOMENTS}
    return totals | dict(heard["counts"]) | figures | {"unexplained differences": len(faults)}, faults


def _supervise(pool, crowd, kills_by_task, chance):
    """Kills follow the crowd's progress and not the clock, so a slow machine gets no more of them."""
    due = []
    while True:
        pool.replace_dead()
        if due and time.monotonic() >= min(due):
            due.remove(min(due))
            pool.kill(chance.randrange(len(pool.urls)))
        elif crowd.has_news(0.02):
            news = crowd.read()
            if not isinstance(news, int):
                return news
            due += [time.monotonic() + chance.uniform(0, 0.2) for _ in range(kills_by_task[news])]


def _play(urls, seed, clients, tasks, users):
    """Yields the number of each task as it starts, and then everything that was heard."""
    crowd, waiting, visits = Crowd(urls, seed), enumerate(tasks), {}
    news = asyncio.Queue()

    async def client():
        for number, task in waiting:
            news.put_nowait(number)
            visits[task.name] = await crowd.play(task, users[task.customer])

    async def everyone():
        await asyncio.gather(*(client() for _ in range(clients)))
        heard = {"visits": visits, "counts": crowd.counts, "approvals": []}
        for task in tasks:
            heard["approvals"] += await crowd.read(f"/v1/approvals?status=decided&thread_id={task.name}")
        paths = {"unknown": "/admin/effects", "pending": "/v1/approvals", "tools": "/admin/tools"}
        return heard | {name: await crowd.read(path) for name, path in paths.items()}

    with asyncio.Runner() as runner:
        whole = runner.get_loop().create_task(everyone())
        whole.add_done_callback(lambda _: news.put_nowait(None))
        while (number := runner.run(news.get())) is not None:
            yield number
        yield whole.result()


def _evidence(shop, folder, task, heard):
    starts = starts_of(folder, task.name)
    return Evidence(
        records=shop.contents(task.name),
        starts=starts,
        committed={key for key in starts if shop.receipt(key) is not None},
        approved={
            each["id"]: [each["tool"], each["tool_input"]]
            for each in heard["approvals"]
            if each["thread_id"] == task.name and each["status"] == "approved"
        },
        unknown={each["id"] for each in heard["unknown"] if each["thread_id"] == task.name},
        told=heard["visits"][task.name]["told"],
    )


def _assess(shop, folder, tasks, heard):
    figures = Counter()
    faults = [f"{each['thread_id']}: an approval was left pending" for each in heard["pending"]]
    for task in tasks:
        evidence, failure = _evidence(shop, folder, task, heard), heard["visits"][task.name]["failure"]
        verdict = judge(shop, task, evidence)
        found = [failure, *verdict.faults] if failure else verdict.faults
        faults += [f"{task.name}: {fault}" for fault in found]
        figures.update(
            {
                "writes committed": len(evidence.committed),
                "calls refused by the shop": sum(
                    [each for each in told if each != NOT_DONE] == [REFUSED] for told in evidence.told
                ),
                "writes found not done, and asked for again": sum(t.count(NOT_DONE) for t in evidence.told),
                "writes reported as unknown": len(evidence.unknown),
                "  that had happened": len(evidence.unknown & evidence.committed),
                "tasks equal to the direct calls": int(verdict.same and not found),
                "tasks that lack exactly their unknown writes": int(not verdict.same and not found),
            }
        )
    return dict(figures), faults
