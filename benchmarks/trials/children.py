"""Child processes, forked from a parent that has imported everything and opened no database."""

import multiprocessing
import os
import signal

FORK = multiprocessing.get_context("fork")
PATIENCE = 1800


class Child:
    """Runs a generator function. The parent reads what it yields."""

    def __init__(self, work, *arguments):
        self._reader, writer = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=_serve, args=(writer, work, arguments), daemon=True)
        self._process.start()
        writer.close()

    def has_news(self, seconds):
        return self._reader.poll(seconds)

    def read(self):
        """The next value; None if the child was killed first."""
        if not self.has_news(PATIENCE):
            raise TimeoutError("A child is stuck.")
        try:
            return self._reader.recv()
        except EOFError:
            self._process.join()
            if self._process.exitcode != -signal.SIGKILL:
                raise RuntimeError(f"A child ended with code {self._process.exitcode}.") from None
            return None

    def kill(self):
        self._process.kill()
        self._process.join()

    def result(self):
        try:
            return self.read()
        finally:
            self.kill()


def _serve(writer, work, arguments):
    for value in work(*arguments):
        writer.send(value)


def die():
    os.kill(os.getpid(), signal.SIGKILL)
