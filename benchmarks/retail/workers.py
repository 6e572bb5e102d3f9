"""The service's worker processes, and a shop that keeps its own record of writes and dies on cue."""

import asyncio
import gc
import socket
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import uvicorn

from benchmarks.trials.children import FORK, die
from examples.retail import RetailAgent, Shop
from snowland_agent_base.server import Principal, create_app
from snowland_agent_base.testing import FakeChatModel

from .model import scripted

MOMENTS = ("before its transaction", "inside its transaction", "after its commit")
STAFF = "staff"
_IMPORTED_LATE = """
    snowland_agent_base.interop.nodes snowland_agent_base.store.sqlite_saver snowland_agent_base.server.app
    snowland_agent_base.server.service langchain_core.utils.function_calling langchain_core.tools.base
    langchain_core.tracers.context langchain_core.tracers.stdout numpy yaml Stemmer
    uvicorn.protocols.http.auto uvicorn.lifespan.on
"""


class Setup(NamedTuple):
    folder: Path
    storage: str
    reconcile: bool
    aims: dict  # {(task, how many writes it has started before): one of MOMENTS}


def view_of(call):
    return call.user_id


def starts_of(folder, task_name):
    """The idempotency key of each write that began, whatever became of it."""
    path = folder / "starts" / task_name
    return path.read_text().split() if path.exists() else []


class WatchedShop(Shop):
    """The shop refuses to cancel an order twice, so its records alone would hide most doubled calls."""

    def __init__(self, setup):
        super().__init__(setup.folder / "shop.db", view_of)
        self._setup = setup

    def _reach(self, moment, task_name):
        earlier = len(starts_of(self._setup.folder, task_name)) - 1
        if self._setup.aims.get((task_name, earlier)) == moment:
            _append(self._setup.folder / "aimed", moment)
            die()

    @contextmanager
    def writing(self, call):
        _append(self._setup.folder / "starts" / view_of(call), call.idempotency_key)
        self._reach(MOMENTS[0], view_of(call))
        with super().writing(call) as records:
            yield records
        self._reach(MOMENTS[2], view_of(call))

    def _save(self, records, key):
        super()._save(records, key)
        self._reach(MOMENTS[1], records.view)


def _append(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


class WithoutReceipts(RetailAgent):
    """As if the shop could not look a write up, so that an unknown outcome stays unknown."""

    def reconcile(self, effect):
        return None


async def _authenticate(headers):
    user_id = headers["x-user"]
    return Principal(user_id, ("approver", "admin") if user_id == STAFF else ())


def _serve(setup, listener):
    skill_of, kind = {}, RetailAgent if setup.reconcile else WithoutReceipts
    agent = kind(FakeChatModel(scripted(skill_of)), WatchedShop(setup), checkpointer=setup.storage)
    skill_of |= {name: skill.name for skill in agent.skills for name in skill.tools}
    app = create_app(agent, _authenticate, recover_seconds=0.25, console=False)
    asyncio.run(uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).serve([listener]))


def _warm_up():
    """Import what a worker would, so that a replacement is serving in a moment."""
    for name in _IMPORTED_LATE.split():
        import_module(name)
    gc.freeze()  # Or each worker's collector would touch, and so copy, all of the parent's memory.


class Workers:
    """Each has a port, which stays open while it is replaced. This forks, so keep to one thread."""

    def __init__(self, setup, count):
        _warm_up()
        self._setup, self.deaths = setup, []
        self._listeners = [socket.create_server(("127.0.0.1", 0), backlog=1024) for _ in range(count)]
        for listener in self._listeners:
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.urls = [f"http://127.0.0.1:{listener.getsockname()[1]}" for listener in self._listeners]
        self._processes = [self._start(listener) for listener in self._listeners]

    def _start(self, listener):
        process = FORK.Process(target=_serve, args=(self._setup, listener), daemon=True)
        process.start()
        return process

    def kill(self, slot):
        self._processes[slot].kill()
        self._processes[slot].join()
        self.replace_dead()

    def replace_dead(self):
        for slot, process in enumerate(self._processes):
            if not process.is_alive():
                if process.exitcode >= 0:
                    raise RuntimeError(f"A worker ended by itself, with code {process.exitcode}.")
                self.deaths.append(-process.exitcode)
                self._processes[slot] = self._start(self._listeners[slot])

    def close(self):
        for process, listener in zip(self._processes, self._listeners, strict=True):
            process.kill()
            process.join()
            listener.close()
