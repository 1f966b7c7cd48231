"""`swarm mcp`: the bus as tools for any MCP client, over stdio."""
