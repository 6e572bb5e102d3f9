"""Running a skill's script. This is not a sandbox: the script can do whatever this process's user can."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..core.errors import OutcomeUnknownError
from ..core.text import excerpt, storable
from .problems import SkillError
from .resources import locate

MAX_SHOWN_CHARACTERS = 8000
MAX_OUTPUT_BYTES = 10_000_000
MAX_ARGUMENT_CHARACTERS = 100_000
_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}
# A list of what passes, since no list of what is secret could be complete.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "SYSTEMROOT", "PATHEXT")


def run_script(
    folder: Path, script: str, arguments: Sequence[str], timeout: float, aborted: Callable[[], bool]
) -> dict[str, Any]:
    """Run a file of `folder`/scripts, with `folder` as its working directory; its exit code and output."""
    if sum(map(len, arguments)) > MAX_ARGUMENT_CHARACTERS or any("\x00" in each for each in arguments):
        raise SkillError(f"Arguments are text without NUL, at most {MAX_ARGUMENT_CHARACTERS:,} characters.")
    command = [*_command(folder, script), *arguments]
    # Files rather than pipes: nothing has to drain them, and a child that keeps one open holds nobody up.
    with (
        tempfile.TemporaryDirectory(prefix="snowland-script-", ignore_cleanup_errors=True) as home,
        tempfile.TemporaryFile() as stdout,
        tempfile.TemporaryFile() as stderr,
    ):
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        try:
            reason = _supervise(process, (stdout, stderr), timeout, aborted)
        finally:
            _stop(process)
        if reason:
            raise OutcomeUnknownError(f"{script} was stopped part way: {reason}.")
        return {"exit_code": process.returncode, "stdout": _shown(stdout), "stderr": _shown(stderr)}


def _command(folder: Path, script: str) -> list[str]:
    path = locate(folder, script)
    if not path.is_relative_to(folder.resolve() / "scripts"):
        raise SkillError(f"Only files under scripts/ can be run; got {script!r}.")
    if path.suffix == ".py":
        return [sys.executable, str(path)]
    if name := _INTERPRETERS.get(path.suffix):
        if interpreter := shutil.which(name):
            return [interpreter, str(path)]
        raise SkillError(f"{script} needs {name}, which is not installed.")
    # Windows would hand a batch file's arguments to a shell.
    if os.name == "posix" and os.access(path, os.X_OK):
        return [str(path)]
    raise SkillError(f"{script} is not a Python, Bash or Node script, nor an executable file.")


def _environment(home: str) -> dict[str, str]:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    private = dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), home)
    return {**inherited, **private, "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def _supervise(
    process: "subprocess.Popen[bytes]",
    outputs: Sequence[IO[bytes]],
    timeout: float,
    aborted: Callable[[], bool],
) -> str | None:
    """Wait for the process to end. If it must be stopped instead, the reason."""
    deadline = time.monotonic() + timeout
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.02)
            return None
        if time.monotonic() >= deadline:
            return f"it timed out after {timeout:g} s"
        if sum(os.fstat(output.fileno()).st_size for output in outputs) > MAX_OUTPUT_BYTES:
            return f"its output passed {MAX_OUTPUT_BYTES:,} bytes"
        if aborted():
            return "the run was aborted"


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End the script, and whatever it started and left behind."""
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _shown(output: IO[bytes]) -> str:
    output.seek(0)
    text = output.read(MAX_OUTPUT_BYTES).decode("utf-8", "replace")
    return storable(excerpt(text, MAX_SHOWN_CHARACTERS))
