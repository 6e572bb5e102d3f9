"""Waiting for a condition, so that no test depends on the machine's speed."""

import time


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.005)
    return value
