"""Which of an agent's tools can change something."""

from ..writes.delegation import SubAgent
from .parts import AgentParts


def writing_tools(agent: AgentParts, above: tuple[AgentParts, ...] = ()) -> set[str]:
    """A call that needs approval counts as a write, so a policy makes one of any tool that is not a read."""
    lineage = (*above, agent)
    has_policy = any(each.require_approval for each in lineage)
    names = agent.approval_tools | agent.confirm_tools
    for tool in agent.list_tools():
        if isinstance(tool, SubAgent):
            helper = tool.config.agent
            if isinstance(helper, AgentParts) and helper not in lineage:
                names |= writing_tools(helper, lineage)
        elif tool.name == "run_skill_script" and not agent.skills.allow_scripts:
            continue
        elif tool.writes or (has_policy and tool.effect != "read"):
            names.add(tool.name)
    return names
