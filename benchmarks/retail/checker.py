"""Whether a task came out as if its calls had been made directly. It trusts no one source."""

from collections import Counter
from typing import NamedTuple

from .model import DONE, NOT_DONE, REFUSED, UNKNOWN
from .tasks import call_directly


class Evidence(NamedTuple):
    records: dict  # From the shop: what the task's view holds,
    starts: list  # the key of each write that began,
    committed: set  # and those of them that have a receipt.
    approved: dict  # From the service: [tool, arguments] by key,
    unknown: set  # and the keys that it reports as unknown.
    told: list  # From the customer: for each call, the outcomes that they heard.


class Verdict(NamedTuple):
    same: bool  # As after the direct calls, with none left out.
    faults: list


def judge(shop, task, evidence):
    """The only excuse for a difference is a write that is reported as unknown and left no receipt."""
    keys = _keys_by_call(task, evidence.approved)
    # A write that was found not to have happened is tried again under its old key.
    retries = Counter({key: evidence.told[at].count(NOT_DONE) for at, own in enumerate(keys) for key in own})
    starts = Counter(evidence.starts)
    faults = [f"{key} started {n} times" for key, n in starts.items() if n > 1 + retries[key]]
    faults += [
        f"{key} is unknown, but nobody approved it" for key in evidence.unknown - set(evidence.approved)
    ]
    faults += [
        f"{key} started with no approval for a call of the task"
        for key in evidence.starts
        if evidence.approved.get(key) not in task.calls
    ]
    lost = [at for at, own in enumerate(keys) if own & evidence.unknown and not own & evidence.committed]
    expected, accepted = call_directly(shop, task, without=lost)
    if evidence.records != expected:
        faults.append(f"these records differ: {', '.join(_differing(evidence.records, expected))}")
    for at, own in enumerate(keys):
        if at in accepted or at in lost:
            found = _faults_of_call(evidence, own, evidence.told[at], accepted.get(at, False))
            faults += [f"call {at + 1}, {task.calls[at][0]}, {fault}" for fault in found]
    return Verdict(evidence.records == (call_directly(shop, task)[0] if lost else expected), faults)


def _keys_by_call(task, approved):
    return [{key for key, call in approved.items() if call == wanted} for wanted in task.calls]


def _faults_of_call(evidence, keys, told, should_commit):
    commits = len(keys & evidence.committed)
    starts = sum(key in keys for key in evidence.starts)
    if commits != should_commit:
        yield f"was committed {commits} times"
    if starts > 1 + told.count(NOT_DONE):  # It may start again only once it is known not to have happened.
        yield f"started {starts} times"
    elif starts > len(keys):
        yield f"started {starts} times on {len(keys)} approvals"
    first = next((outcome for outcome in told if outcome != NOT_DONE), None)
    truth = UNKNOWN if keys & evidence.unknown else DONE if commits else REFUSED
    if first != truth or (DONE in told and not commits):
        yield f"is {truth}, but the customer heard {told}"


def _differing(found, expected):
    for kind in sorted({*found, *expected}):
        ours, theirs = found.get(kind, {}), expected.get(kind, {})
        yield from (f"{kind} {key}" for key in sorted({*ours, *theirs}) if ours.get(key) != theirs.get(key))
