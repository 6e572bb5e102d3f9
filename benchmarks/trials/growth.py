"""One long thread: 300 characters from the user and 300 from the model at each turn."""

import statistics
import string
import time
from pathlib import Path

from .children import Child

FAULTS = ()
SAMPLES = 21


def run(kind, url, bank, count, random):
    return Child(_measure, kind, url, bank, count, random).result()


def _measure(kind, url, bank, count, random):
    def turn(thread):
        text = "".join(
            random.choices(string.ascii_lowercase + "     ", k=298)
        )  # Nothing for Postgres to pack.
        started = time.process_time()
        subject.say(thread, f"a{text}z")
        return time.process_time() - started

    subject = kind(url, bank)
    for _ in range(count):
        turn("long")
    megabytes = _size(url) / 1e6
    for _ in range(20 - SAMPLES // 2):
        turn("short")
    # In turns, so that both threads meet the same machine.
    pairs = [(turn("short"), turn("long")) for _ in range(SAMPLES)]
    early, late = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    yield {
        "turns": count,
        "MB": round(megabytes, 2),
        "CPU ms at 20": round(early, 2),
        "CPU ms at the end": round(late, 2),
        "ratio": round(late / early, 2),
    }


def _size(url):
    if url.startswith("sqlite:///"):  # With the write-ahead log.
        path = Path(url.removeprefix("sqlite:///"))
        return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))
    import psycopg

    with psycopg.connect(url) as connection:
        query = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables"
        return connection.execute(query).fetchone()[0]
