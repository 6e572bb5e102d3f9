"""One worker's service: its agent, its settings, and who is asking."""

import os
import socket
import time
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from ..agent import BaseAgent
from ..core import waiting
from ..core.errors import ConfigurationError, describe
from ..core.workers import spawn
from ..graph import GraphAgent
from ..state.run import log
from .errors import Refusal, refusal_for
from .options import ADMIN, Authenticate, Principal, settings_from
from .recovery import Recovery
from .visibility import View
from .work import Work

PROBE_SECONDS = 2.0

_FORGETFUL = (
    "This agent can write ({tools}), but keeps its approvals and unknown outcomes in memory, so after a "
    "restart it could pay twice. Serve a GraphAgent with checkpointer='sqlite:///agent.db' or a "
    "postgresql:// URL. To accept the risk, give the service storage='memory' (--storage memory)."
)


class Service:
    def __init__(self, agent: BaseAgent, authenticate: Authenticate, options: Mapping[str, object]) -> None:
        if not isinstance(agent, BaseAgent):
            raise ConfigurationError(f"Expected a BaseAgent or GraphAgent; got {type(agent).__name__}.")
        if not callable(authenticate):
            raise ConfigurationError(
                "`authenticate` must be a function of the headers: nothing is served without."
            )
        self.agent = agent
        self.settings = settings_from(options)
        agent.check()  # A mistake in its set-up should stop the start, not the first customer.
        if agent.storage == "default" and self.settings.storage is None and (tools := agent.writing_tools()):
            raise ConfigurationError(_FORGETFUL.format(tools=", ".join(tools[:5])))
        self.runs = agent.runs
        self.work = Work(self.settings)
        self.started_at = time.time()
        self._authenticate = authenticate
        self._probe: Future[object] | None = None
        self._recovery: Recovery | None = None
        if isinstance(agent, GraphAgent) and self.settings.recover_seconds is not None:
            self._recovery = Recovery(agent, self.work, self.settings.recover_seconds)

    @property
    def worker(self) -> str:
        return f"{socket.gethostname()}:{os.getpid()}"

    def start(self) -> None:
        """Begin the background work, unless it is going already. Call this on the event loop."""
        if self._recovery is not None:
            self._recovery.start()
        if isinstance(self.agent, GraphAgent):
            self.agent.keep_time()

    async def drain(self) -> None:
        await self.work.drain()
        # Uvicorn ends its process by signal, so the exit hooks that would do this never run.
        await waiting.call(self.agent.flush)

    async def storage_answers(self) -> bool:
        """Callers share one look-up, so a database that hangs costs one thread however often it is asked."""
        if self._probe is None or self._probe.done():
            self._probe = spawn(self.agent.read_thread, "health")
        probe = self._probe
        if not await waiting.wait_for(probe, PROBE_SECONDS):
            log.warning("The database has not answered for %g seconds.", PROBE_SECONDS)
            return False
        if error := probe.exception():
            log.warning("The database cannot be used: %s", describe(error))
        return error is None

    async def principal(self, headers: Mapping[str, str]) -> Principal:
        principal = await waiting.call_either(self._authenticate, headers)
        if principal is None:
            raise Refusal(401, "unauthenticated", "This needs credentials that the service accepts.")
        if not isinstance(principal, Principal):
            raise ConfigurationError(f"`authenticate` returned {type(principal).__name__}, not a Principal.")
        return principal


@dataclass(frozen=True, slots=True)
class Caller:
    """One authenticated request to a service."""

    service: Service
    principal: Principal
    request_id: str

    @property
    def agent(self) -> BaseAgent:
        return self.service.agent

    @property
    def user_id(self) -> str:
        return self.principal.user_id

    @property
    def view(self) -> View:
        """What they may see of their own threads."""
        settings = self.service.settings
        return View(settings.details or ADMIN in self.principal.roles, settings.debug)

    @property
    def staff_view(self) -> View:
        """What they may see of a thread that their role opens to them."""
        return View(details=True, debug=self.service.settings.debug)

    def refusal(self, error: BaseException) -> Refusal:
        return refusal_for(error, self.request_id, self.service.settings.debug)
