"""An MCP server's tools, with an approval in front of the one that writes.

Run it with `python examples/mcp_tool.py`. It needs the `mcp` extra, and uses the model that `build_llm()`
finds. The server is a child process, which stops when the `with` block ends.
"""

import sys
from pathlib import Path

from snowland_agent_base import GraphAgent, build_llm, mcp_tools

SERVER = Path(__file__).parent / "mcp_server" / "shop.py"


def main() -> None:
    llm = build_llm(max_tokens=120)
    with (
        mcp_tools([sys.executable, SERVER]) as tools,
        GraphAgent(llm, tools=tools, approval_tools=["cancel_order"], use_perception=False) as agent,
    ):
        for tool in tools:
            print(f"{tool.name} ({tool.effect}): {tool.description}")
        for message in ("Where is order A1001?", "Please cancel order A1002."):
            print(f"\ncustomer: {message}")
            result = agent.run(message, thread_id="ann")
            while result["interrupted"]:
                request = result["approvals"][0]
                print(f"approving: {request['tool']} {request['tool_input']}")
                result = agent.resume(True, "ann", approval_id=request["id"]).output
            for seen in filter(None, (step["observation"] for step in result["steps"])):
                print(f"{seen['name']}: {seen['result'] if seen['success'] else seen['error']}")
            print(f"agent: {result['answer']}")


if __name__ == "__main__":
    main()
