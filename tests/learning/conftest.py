from typing import NamedTuple

import pytest

from snowland_agent_base import Apprentice, BaseAgent
from tests.learning.shop import TOOLS, Teacher, serve, traffic


class School(NamedTuple):
    agent: BaseAgent
    apprentice: Apprentice
    teacher: Teacher

    def teach(self, messages):
        results = serve(self.agent, self.teacher, messages)
        self.apprentice.study()
        return results

    def routine(self, tool):
        return next(each for each in self.apprentice.routines() if each["tool"] == tool)

    def route(self, text, **options):
        return self.agent.run(text, **options)["route"]


@pytest.fixture
def school(build):
    """school(lessons): an agent whose apprentice has studied that many of the shop's messages."""

    def school(lessons=96, kind=BaseAgent, teacher=None, options=None, **settings):
        teacher = teacher or Teacher()
        agent = build(kind, teacher.model, **{"tools": TOOLS, **(options or {})})
        apprentice = Apprentice(**{"audit": 0, "background": False, **settings})
        agent.add_rule(apprentice)
        made = School(agent, apprentice, teacher)
        made.teach(traffic(lessons))
        return made

    return school
