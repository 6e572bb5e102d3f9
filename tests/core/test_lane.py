"""The queue in front of a SQLite file."""

import asyncio
import os
import threading

import pytest

from snowland_agent_base.core.lane import Lane


async def outcome(lane, function, *args):
    job = lane.submit(function, *args)
    await lane.wait_for(job)
    return job.result()


def test_each_caller_gets_its_own_value_or_error():
    async def main():
        lane = Lane()
        calls = [outcome(lane, int, text) for text in ("1", "two", *map(str, range(3, 200)))]
        return await asyncio.gather(*calls, return_exceptions=True)

    first, second, *rest = asyncio.run(main())
    assert [first, *rest] == [1, *range(3, 200)]
    assert isinstance(second, ValueError)


def test_a_call_that_waits_for_one_behind_it_is_overtaken():
    async def main():
        lane = Lane()
        freed = threading.Event()
        return await asyncio.gather(outcome(lane, freed.wait, 30), outcome(lane, freed.set))

    assert asyncio.run(main()) == [True, None]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_does_not_repeat_its_parents_queued_calls():
    lane = Lane()
    freed = threading.Event()
    made = []
    lane.submit(freed.wait, 30)
    queued = lane.submit(made.append, "parent's")
    made_before = list(made)
    child = os.fork()
    if child == 0:
        try:
            lane.submit(made.append, "child's").result(30)
        finally:
            os._exit(int(made != [*made_before, "child's"]))
    freed.set()
    queued.result(30)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert made == ["parent's"]
