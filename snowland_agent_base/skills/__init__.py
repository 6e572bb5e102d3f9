"""Skills: instructions, tools and files that are disclosed to the model when they are relevant."""

from .definition import Skill, skill
from .parser import parse_skill_file
from .problems import Diagnostic, SkillError
from .registry import SkillRegistry

__all__ = ["Diagnostic", "Skill", "SkillError", "SkillRegistry", "parse_skill_file", "skill"]
