"""The HTTP service: many streams at once on one worker, and its memory over many turns.

python benchmarks/service.py [--streams 500] [--turns 20000] [--agent graph|base] [--database URL]
python benchmarks/service.py --against CHECKOUT --streams 50 --turns 2000

The worker is a real `snowland serve` process. Its model is a loopback server in this process that waits
200 ms and then streams 20 words. Each of the clients sends one message after another, five to a thread.
"""

import argparse
import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import psutil

HERE = Path(__file__).resolve()
ROUNDS = 5
MODEL_SECONDS = 0.2
WORDS = [f"word{number} " for number in range(20)]
ANSWER = "".join(WORDS).strip()
TURNS_IN_A_THREAD = 5


def agent():
    from snowland_agent_base import BaseAgent, GraphAgent, build_llm

    settings = json.loads(os.environ["BENCHMARK"])
    llm, options = build_llm("model", base_url=settings["model"]), {"use_perception": settings["perception"]}
    if settings["agent"] == "base":
        return BaseAgent(llm, **options)
    return GraphAgent(llm, checkpointer=settings["database"], **options)


async def authenticate(headers):
    from snowland_agent_base.server import Principal

    return Principal(headers["authorization"])


def model_reply():
    deltas = [({"content": word}, None) for word in WORDS] + [({}, "stop")]
    chunks = [json.dumps({"choices": [{"index": 0, "delta": d, "finish_reason": end}]}) for d, end in deltas]
    body = "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"])
    return f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(body)}\r\n\r\n{body}"


async def model(reader, writer):
    reply = model_reply().encode()
    try:
        while head := await reader.readuntil(b"\r\n\r\n"):
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            await asyncio.sleep(MODEL_SECONDS)
            writer.write(reply)
    except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        writer.close()


@dataclass
class Tally:
    worker: psutil.Process
    every: int
    started: int = 0
    open: int = 0
    most_open: int = 0
    peak_bytes: int = 0
    faults: list = field(default_factory=list)
    seconds: list = field(default_factory=list)

    def finish(self, seconds):
        self.seconds.append(seconds)
        if len(self.seconds) % 50 == 0:
            self.peak_bytes = max(self.peak_bytes, self.worker.memory_info().rss)
        if len(self.seconds) % self.every == 0:
            print(
                f"  {len(self.seconds):>7,} turns  {self.worker.memory_info().rss / 1e6:6.1f} MB", flush=True
            )


def fault_in(body):
    """What is wrong with one turn's events, if anything."""
    frames = re.findall(r"id: (\d+)\nevent: \w+\ndata: (.*)\n\n", body)
    events = [json.loads(data) for _, data in frames]
    if [int(number) for number, _ in frames] != list(range(1, len(frames) + 1)):
        return "an event was lost"
    if not events or not (events[-1].get("result") or {}).get("success"):
        return f"the turn failed: {body[-300:]}"
    spelled = "".join(event["text"] for event in events if event["type"] == "token")
    return None if spelled == events[-1]["result"]["answer"] == ANSWER else "a token was lost"


async def turn(reader, writer, user, thread_id, tally):
    body = json.dumps({"message": "Tell me about my order.", "thread_id": thread_id, "stream": True})
    head = f"POST /v1/chat HTTP/1.1\r\nHost: x\r\nAuthorization: {user}\r\nContent-Type: application/json"
    writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    status = await reader.readuntil(b"\r\n\r\n")
    if not status.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(status.decode())
    tally.open += 1
    tally.most_open, received = max(tally.most_open, tally.open), b""
    while size := int(await reader.readline(), 16):
        received += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    tally.open -= 1
    return fault_in(received.decode())


async def client(port, user, turns, tally):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    sent = 0
    while tally.started < turns:
        tally.started, started = tally.started + 1, time.perf_counter()
        if fault := await turn(reader, writer, user, f"{user}-{sent // TURNS_IN_A_THREAD}", tally):
            tally.faults.append(fault)
        tally.finish(time.perf_counter() - started)
        sent += 1
    writer.close()


async def measure(port, worker, arguments):
    prefix = os.urandom(4).hex()
    await client(port, f"{prefix}-first", 1, Tally(worker, 2))
    tally, cpu, started = (
        Tally(worker, max(arguments.turns // 10, 1)),
        worker.cpu_times(),
        time.perf_counter(),
    )
    await asyncio.gather(
        *(client(port, f"{prefix}-{n}", arguments.turns, tally) for n in range(arguments.streams))
    )
    elapsed, spent = time.perf_counter() - started, sum(worker.cpu_times()[:2]) - sum(cpu[:2])
    seconds = sorted(tally.seconds)
    print(f"streams open at once  {tally.most_open} of {arguments.streams} clients")
    print(f"errors, lost events   {len(tally.faults)} in {len(seconds):,} turns", *set(tally.faults[:3]))
    print(f"peak memory           {tally.peak_bytes / 1e6:.0f} MB")
    print(f"worker's CPU a turn   {spent / len(seconds) * 1000:.1f} ms")
    print(f"turns a second        {len(seconds) / elapsed:.0f}")
    print(
        f"a turn, p50 and p95   {seconds[len(seconds) // 2]:.2f} s, {seconds[len(seconds) * 95 // 100]:.2f} s"
    )
    return not tally.faults


async def compare(ours, theirs, arguments):
    """The two workers take turns round by round, so that a slow moment of the machine falls on both."""
    spent = {ours: [], theirs: []}
    faults = []
    for _ in range(ROUNDS + 1):
        for port, worker in spent:
            tally = Tally(worker, sys.maxsize)
            prefix = os.urandom(4).hex()
            before = sum(worker.cpu_times()[:2])
            turns = arguments.turns // ROUNDS
            await asyncio.gather(
                *(client(port, f"{prefix}-{n}", turns, tally) for n in range(arguments.streams))
            )
            spent[port, worker].append((sum(worker.cpu_times()[:2]) - before) / len(tally.seconds) * 1000)
            faults += tally.faults
    rounds = list(zip(spent[ours], spent[theirs], strict=True))[1:]  # The first one warms them up.
    print(f"errors, lost events   {len(faults)}", *set(faults[:3]))
    print(f"worker's CPU a turn   {median(a for a, _ in rounds):.1f} ms")
    print(f"the other checkout's  {median(b for _, b in rounds):.1f} ms")
    print(f"ratio                 {median(a / b for a, b in rounds):.2f}")
    return not faults


@contextmanager
def serving(checkout, settings):
    """A worker from that checkout, as its port and its process."""
    command = [sys.executable, "-m", "snowland_agent_base", "serve", f"{HERE}:agent", "--port", "0"]
    command += ["--authenticate", f"{HERE}:authenticate", "--max-runs", str(2 * settings["streams"])]
    with tempfile.TemporaryDirectory() as folder:
        database = settings["database"] or f"sqlite:///{folder}/agent.db"
        own = {"BENCHMARK": json.dumps(settings | {"database": database}), "PYTHONPATH": str(checkout)}
        options = {"cwd": checkout, "env": os.environ | own, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, **options) as process:
            try:
                port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
                yield port, psutil.Process(process.pid)
            finally:
                process.kill()


async def main(arguments):
    async with await asyncio.start_server(model, "127.0.0.1", 0, backlog=4096) as server:
        settings = vars(arguments) | {"model": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"}
        with serving(HERE.parents[1], settings) as ours:
            if arguments.against is None:
                return await measure(*ours, arguments)
            with serving(arguments.against, settings | {"database": None}) as theirs:
                return await compare(ours, theirs, arguments)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--turns", type=int, default=20_000)
    parser.add_argument("--agent", choices=["graph", "base"], default="graph")
    parser.add_argument("--database", help="for the GraphAgent; by default a new SQLite file")
    parser.add_argument("--perception", action="store_true", help="with spaCy's English model")
    parser.add_argument(
        "--against", help="another checkout, whose CPU time for a turn is taken in the same run"
    )
    sys.exit(0 if asyncio.run(main(parser.parse_args())) else 1)
