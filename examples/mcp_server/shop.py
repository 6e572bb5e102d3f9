"""A small MCP server for `examples/mcp_tool.py`. It speaks over its standard input and output."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop", log_level="WARNING")
ORDERS = {"A1001": "shipped on 3 May", "A1002": "being packed"}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_order_status(order_id: str) -> str:
    """Look up an order by its number."""
    return ORDERS.get(order_id, "There is no such order.")


@server.tool()
def cancel_order(order_id: str) -> str:
    """Cancel an order that has not shipped."""
    if ORDERS.get(order_id) != "being packed":
        return "Only an order that is being packed can be cancelled."
    ORDERS[order_id] = "cancelled"
    return f"Order {order_id} is cancelled."


if __name__ == "__main__":
    server.run()
