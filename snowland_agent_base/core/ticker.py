"""Work that repeats in the background for as long as its owner lives."""

import logging
import os
import threading
import weakref
from collections.abc import Callable

from .errors import describe

log = logging.getLogger("snowland")

_SECONDS_AFTER_A_FAILURE = 2.0
_SECONDS_TO_FINISH = 10.0


class Ticker:
    """Calls `tick`, which returns how many seconds may pass before its next call.

    `tick` is a bound method, and is held weakly, so that an agent which nobody closes can be collected.
    """

    def __init__(self, name: str, tick: Callable[[], float]) -> None:
        self._name = name
        self._tick = weakref.WeakMethod(tick)
        self._lock = threading.Lock()
        self._woken = threading.Event()
        self._thread: threading.Thread | None = None
        self._stopped: threading.Thread | None = None
        self._pid = 0

    def start(self, delay: float = 0.0) -> None:
        """Begin, unless it runs already. A forked child has no threads, so it begins anew."""
        if self._thread is not None and self._pid == os.getpid():
            return
        with self._lock:
            if self._thread is None or self._pid != os.getpid():
                self._pid = os.getpid()
                self._woken = threading.Event()
                self._thread = threading.Thread(
                    target=self._repeat, args=(self._woken, delay), name=f"snowland-{self._name}", daemon=True
                )
                self._thread.start()

    def stop(self) -> None:
        """Let the tick that is under way be the last."""
        with self._lock:
            self._stopped = self._thread
            self._thread = None
            self._woken.set()

    def join(self, seconds: float = _SECONDS_TO_FINISH) -> None:
        """Wait for that last tick."""
        thread = self._stopped
        if thread is not None and thread is not threading.current_thread():
            thread.join(seconds)

    @property
    def is_stopping(self) -> bool:
        """For a long tick, which should look now and then."""
        return self._thread is not threading.current_thread()

    def _repeat(self, woken: threading.Event, delay: float) -> None:
        has_complained = False
        while True:
            woken.wait(delay)
            tick = self._tick()
            if tick is None or self.is_stopping:
                return
            try:
                delay = tick()
                has_complained = False
            except Exception as error:
                if not has_complained:
                    log.warning("The %s failed, and will try again: %s", self._name, describe(error))
                has_complained = True
                delay = _SECONDS_AFTER_A_FAILURE
            del tick
