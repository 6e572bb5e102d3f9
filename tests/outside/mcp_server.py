"""A real MCP server that lists two tools a page. Run as a script, it speaks stdio.

It appends each call to the file named by CALLS.
"""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

READING = ("pid", "orders.get", "environment", "picture")
NAMES = (*READING, "refund", "decline", "crash", "slow", "unusable")
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}


def build(calls, endless=False):
    async def list_tools(context, params):
        start = int(params.cursor) if params and params.cursor else 0
        tools = [
            types.Tool(
                name=name,
                description=f"The {name} tool.",
                input_schema=SCHEMA | ({"minProperties": "x"} if name == "unusable" else {}),
                annotations=types.ToolAnnotations(read_only_hint=True) if name in READING else None,
            )
            for name in NAMES[start : start + 2]
        ]
        cursor = "2" if endless else str(start + 2) if start + 2 < len(NAMES) else None
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def call_tool(context, params):
        key = (params.meta or {}).get("snowland/idempotency-key")
        with open(calls, "a") as file:
            print(json.dumps({"tool": params.name, "arguments": params.arguments, "key": key}), file=file)
        if params.name == "crash":
            os._exit(1)
        while params.name == "slow" and not Path(f"{calls}.go").exists():
            await anyio.sleep(0.02)
        if params.name == "picture":
            return types.CallToolResult(content=[types.ImageContent(data="AAAA", mime_type="image/png")])
        if params.name == "pid":
            return types.CallToolResult(content=[], structured_content={"result": os.getpid()})
        if (params.arguments or {}).get("order") == "mixed":
            terms = types.TextResourceContents(uri="shop://terms", text="No returns.")
            content = [types.TextContent(text=text) for text in ('{"total": 39}', "It ships late.")]
            content.append(types.EmbeddedResource(resource=terms))
            return types.CallToolResult(content=content, structured_content={"total": 39})
        text = json.dumps(dict(os.environ) if params.name == "environment" else params.arguments)
        failed = params.name == "decline"
        return types.CallToolResult(
            content=[types.TextContent(text="No." if failed else text)], is_error=failed
        )

    return Server("shop", on_list_tools=list_tools, on_call_tool=call_tool)


async def main():
    server = build(os.environ["CALLS"], endless="endless" in sys.argv)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main)
