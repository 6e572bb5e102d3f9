"""Where a turn's result differs from what was expected, in words."""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Literal

from ..core.plain import to_json
from ..core.text import language_of, normalize
from ..state.records import Observation, Result, StepRecord
from .schema import Answer, Call, Expectation

# With these the model only finds its way among the skills, so they count only where a case names them.
_SKILL_TOOLS = {"activate_skill", "search_skills", "read_skill_resource"}
_SHOWN_CHARACTERS = 300


def differences(expected: Expectation, result: Result) -> Iterator[str]:
    # A built-in apology can satisfy a lax expectation, so failure counts unless the case asks for it.
    may_fail = expected.success is False or (expected.success is None and "fallback" in expected.route)
    if not result["success"] and not may_fail:
        causes = "; ".join(entry["error"] for entry in result["degraded"])
        yield f"the run failed: {causes or result['answer']}"
        return
    if result["success"] and expected.success is False:
        yield "the run succeeded, but should have failed"
    if expected.route and result["route"] not in expected.route:
        yield f"the route was {result['route']}, not {' or '.join(expected.route)}"
    if expected.skills is not None and set(expected.skills) != set(result["skills"]):
        yield f"the skills were {to_json(result['skills'])}, not {to_json(expected.skills)}"
    if expected.calls is not None:
        yield from _call_differences(expected.calls, expected.may_call, result["steps"])
    made = result["usage"]["model_calls"]
    most = expected.max_model_calls
    if most is not None and made > most:
        yield f"it made {made} model calls, where {most} are allowed"
    answer = result["answer"] or ""
    if faults := list(_answer_faults(expected.answer, answer)):
        yield f"the answer {' and '.join(faults)}: {_short(to_json(answer))}"


def _call_differences(expected: list[Call], tolerated: list[str], steps: list[StepRecord]) -> Iterator[str]:
    made = [
        Call.model_construct(tool=action["tool"], tool_input=action["tool_input"], outcome=_outcome(observed))
        for step in steps
        if (action := step["action"])["tool"] and (observed := step["observation"])
    ]
    free = {*tolerated, *(_SKILL_TOOLS - {call.tool for call in expected})}
    waiting = list(expected)
    stray = False
    for call in made:
        if waiting and _fits(waiting[0], call):
            waiting.pop(0)
        elif call.tool not in free:
            stray = True
    if waiting or stray:
        yield f"it called {_listed(made)}; expected {_listed(expected)}"


def _outcome(observation: Observation) -> Literal["succeeded", "failed", "rejected"]:
    if observation["success"]:
        return "succeeded"
    return "rejected" if observation.get("status") == "rejected" else "failed"


def _fits(expected: Call, made: Call) -> bool:
    return (
        expected.tool == made.tool
        and expected.outcome in (None, made.outcome)
        and _same(expected.tool_input, made.tool_input)
    )


def _same(expected: object, found: object) -> bool:
    """Keys that are not named are free. 39, 39.0 and "39.00" are one number, unless both sides are text."""
    if isinstance(expected, dict):
        return isinstance(found, dict) and all(k in found and _same(v, found[k]) for k, v in expected.items())
    if isinstance(expected, list):
        return isinstance(found, list) and len(found) == len(expected) and all(map(_same, expected, found))
    if {type(expected), type(found)} & {int, float}:
        try:
            return Decimal(str(expected)) == Decimal(str(found))
        except InvalidOperation:
            return False
    return bool(expected == found)


def _listed(calls: list[Call]) -> str:
    def worded(call: Call) -> str:
        arguments = f" {_short(to_json(call.tool_input))}" if call.tool_input else ""
        return f"{call.tool}{arguments}" + (f" ({call.outcome})" if call.outcome else "")

    return ", ".join(map(worded, calls)) or "nothing"


def _answer_faults(expected: Answer, answer: str) -> Iterator[str]:
    text = normalize(answer)
    yield from (f"lacks {phrase!r}" for phrase in expected.contains if normalize(phrase) not in text)
    yield from (f"holds {phrase!r}" for phrase in expected.excludes if normalize(phrase) in text)
    if expected.contains_any and not any(normalize(phrase) in text for phrase in expected.contains_any):
        yield f"holds none of {', '.join(map(repr, expected.contains_any))}"
    if expected.equals is not None and normalize(expected.equals) != text:
        yield f"is not {expected.equals!r}"
    if expected.matches is not None and not re.search(expected.matches, answer):
        yield f"does not match {expected.matches}"
    if expected.language not in (None, language_of(answer)):
        yield f"is not in {'Chinese' if expected.language == 'zh' else 'English'}"


def _short(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
