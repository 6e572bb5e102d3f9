import pytest

from snowland_agent_base import BaseAgent, Flow


@pytest.fixture(params=["inline", "compiled"])
def make_flow(request):
    """make_flow(nodes, edges, **options), once inline and once on LangGraph."""
    flows = []

    def make_flow(*args, **options):
        flow = Flow(*args, **options)
        flows.append(flow.compile() if request.param == "compiled" else flow)
        return flows[-1]

    yield make_flow
    for flow in flows:
        flow.close()


@pytest.fixture
def member(build):
    """member(replies, **options): an agent to be a node."""
    return lambda replies=(), **options: build(BaseAgent, replies, **options)
