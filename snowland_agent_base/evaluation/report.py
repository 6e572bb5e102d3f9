"""Attempts as figures, and as JUnit XML."""

import re
from collections.abc import Iterable, Sequence
from typing import TypedDict
from xml.etree import ElementTree

from ..core.plain import as_list, to_json
from ..core.text import printable
from ..state.records import Result
from .runner import Attempt

_NOT_XML = re.compile("[\ufffe\uffff]")  # All that XML forbids and `printable` lets pass.


class Summary(TypedDict):
    attempts: int
    passed: int
    pass_rate: float
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    seconds: float


def summarize(attempts: Iterable[Attempt]) -> Summary:
    """Totals over these attempts. Tokens are None unless the model reported them every time."""
    attempts = as_list(attempts)
    usages = [result["usage"] for attempt in attempts for result in attempt.results]
    passed = sum(attempt.passed for attempt in attempts)

    def total(key: str) -> int | None:
        counts = [usage[key] for usage in usages]
        return None if None in counts else sum(counts)

    return {
        "attempts": len(attempts),
        "passed": passed,
        "pass_rate": passed / len(attempts) if attempts else 0.0,
        "model_calls": sum(usage["model_calls"] for usage in usages),
        "input_tokens": total("input_tokens"),
        "output_tokens": total("output_tokens"),
        "seconds": sum(attempt.seconds for attempt in attempts),
    }


def junit_xml(attempts: Iterable[Attempt]) -> str:
    """One suite for each file, and one test for each attempt, with its conversation as output."""
    attempts = as_list(attempts)
    root = _add(None, "testsuites", name="snowland eval", **_counts(attempts))
    repeated = any(attempt.repeat > 1 for attempt in attempts)
    for file in dict.fromkeys(attempt.case.file for attempt in attempts):
        own = [attempt for attempt in attempts if attempt.case.file == file]
        suite = _add(root, "testsuite", name=file, **_counts(own))
        for attempt in own:
            name = f"{attempt.case.name} [{attempt.repeat}]" if repeated else attempt.case.name
            test = _add(suite, "testcase", name=name, classname=file, time=f"{attempt.seconds:.3f}")
            if attempt.error is not None:
                _add(test, "error", "\n".join([*attempt.failures, attempt.error]), message=attempt.error)
            elif attempt.failures:
                _add(test, "failure", "\n".join(attempt.failures), message=attempt.failures[0])
            _add(test, "system-out", "\n".join(map(_transcript, attempt.results)))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _counts(attempts: Sequence[Attempt]) -> dict[str, str]:
    errors = sum(attempt.error is not None for attempt in attempts)
    return {
        "tests": str(len(attempts)),
        "failures": str(sum(not attempt.passed for attempt in attempts) - errors),
        "errors": str(errors),
        "time": f"{sum(attempt.seconds for attempt in attempts):.3f}",
    }


def _add(
    parent: ElementTree.Element | None, tag: str, text: str = "", /, **given: str
) -> ElementTree.Element:
    element = ElementTree.Element(tag, {name: _legal(value) for name, value in given.items()})
    element.text = _legal(text)
    if parent is not None:
        parent.append(element)
    return element


def _legal(text: str) -> str:
    return _NOT_XML.sub("\ufffd", printable(text))


def _transcript(result: Result) -> str:
    calls = [step["action"] for step in result["steps"] if step["action"]["tool"]]
    lines = [f"call: {call['tool']} {to_json(call['tool_input'])}" for call in calls]
    return "\n".join([f"user: {result['input']}", *lines, f"agent ({result['route']}): {result['answer']}"])
