"""Play written conversations to an agent, and compare what it does with what they expect."""

from .cases import load_cases
from .report import junit_xml, summarize
from .runner import Attempt, run_cases
from .schema import Case

__all__ = ["Attempt", "Case", "junit_xml", "load_cases", "run_cases", "summarize"]
