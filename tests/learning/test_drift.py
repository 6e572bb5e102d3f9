"""What the apprentice trusts after the model has changed its mind."""

import json

from snowland_agent_base.learning.drift import find_drift
from snowland_agent_base.learning.lessons import OTHER, Lesson
from snowland_agent_base.learning.syllabus import Syllabus

LOST = "my card is gone"
BROKEN = "my card is broken"
FEES = "what are the fees"


def article(topic):
    return json.dumps([{"tool": "read_article", "arguments": {"topic": {"fixed": topic}}}])


def lessons(count, text, topic, guess=None):
    expected = {"guess": article(guess), "chance": 0.99} if guess else {}
    return [
        Lesson(text, "", [], [article(topic), OTHER], "now", customer=f"{topic} {guess} {number}", **expected)
        for number in range(count)
    ]


BEFORE = [*lessons(30, LOST, "lost"), *lessons(30, BROKEN, "broken"), *lessons(30, FEES, "fees")]


def test_a_similar_routine_does_not_inherit_the_messages_of_an_outdated_one():
    syllabus = Syllabus([*BEFORE, *lessons(3, "my card is gone for good", "theft", "lost")], "now", 0.95)
    assert article("lost") not in [routine.decisions[0] for routine in syllabus.routines]
    assert syllabus.guess(BEFORE[0].sample, None).chance == 0
    own = syllabus.guess(BEFORE[30].sample, None)
    assert own.chance >= own.routine.bar


def test_placeholders_give_way_to_new_lessons():
    changed = [*BEFORE, *lessons(3, LOST, "theft", "lost")]
    assert find_drift(changed).placeholders
    assert not find_drift([*changed, *lessons(60, LOST, "theft")]).placeholders


def test_being_right_about_inherited_messages_does_not_hide_a_routines_own_change():
    history = [*BEFORE, *lessons(3, LOST, "fees", "lost"), *lessons(2, LOST, "fees", "fees")]
    assert article("fees") in find_drift(history).doubted
    for _ in range(2):
        history += [*lessons(1, FEES, "prices", "fees"), *lessons(2, LOST, "fees", "fees")]
    assert not set(BEFORE[60:]).intersection(find_drift(history).lessons)
