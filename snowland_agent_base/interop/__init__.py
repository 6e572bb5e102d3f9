"""All that knows LangGraph: the steps as nodes, the agent as a node, and a user's graph as a tool."""
