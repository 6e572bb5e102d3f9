from .answers import AnswerCache as AnswerCache
from .layer import AgentAction as AgentAction
from .layer import Decider as Decider
from .layer import DecisionLayer as DecisionLayer
from .rules import Rule as Rule
from .scenarios import Scenario as Scenario
from .triage import Triage as Triage
