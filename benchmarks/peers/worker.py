"""One contender in a process of its own. Each line on stdin is a number of turns; the reply is their cost."""

import asyncio
import importlib
import json
import sys
import time

from .task import ANSWER, ARGUMENTS, Setup, finishers, tool_runs


def _peak_megabytes():
    # Not getrusage: on Linux its peak is inherited from the parent process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main(module, mode, setup):
    started = time.process_time()
    turn, async_turn = importlib.import_module(f"{__package__}.contenders.{module}").build(setup)
    print(json.dumps({"cpu": time.process_time() - started}), flush=True)
    loop = asyncio.new_event_loop()

    async def serve(count):
        if mode == "concurrent":
            return await asyncio.gather(*(async_turn() for _ in range(count)))
        return [await async_turn() for _ in range(count)]

    for count in map(int, sys.stdin):
        tool_runs.clear()
        cpu, wall = time.process_time(), time.perf_counter()
        answers = [turn() for _ in range(count)] if mode == "sync" else loop.run_until_complete(serve(count))
        for finish in finishers:
            finish()
        cost = {"cpu": (time.process_time() - cpu) / count, "wall": time.perf_counter() - wall}
        if answers != [ANSWER] * count or tool_runs != [ARGUMENTS["order_id"]] * count:
            sys.exit(f"{module}: {count} turns ran the tool {len(tool_runs)} times and said {set(answers)}")
        print(json.dumps(cost | {"memory": _peak_megabytes()}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Setup(**json.loads(sys.argv[3])))
