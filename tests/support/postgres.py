"""A real, throwaway Postgres server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path


def _programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = debian[-1] if debian else shutil.which("pg_ctl")
    if found is None:
        raise RuntimeError("Postgres is not installed: pg_ctl is not on PATH.")
    return Path(found).parent


class PostgresServer:
    def __init__(self, fsync="on"):
        self.fsync = fsync

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="snowland-postgres-"))
        self.user = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *error):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, program, *arguments):
        command = [_programs() / program, *arguments]
        subprocess.run(command, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c max_connections=300 -c fsync={self.fsync}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        """As a crash would: no checkpoint, no goodbye to clients."""
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")

    def restart(self):
        self.stop()
        self.start()

    def new_database(self):
        import psycopg

        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://postgres@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"
