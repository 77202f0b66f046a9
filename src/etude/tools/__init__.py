"""A user's tools: Python functions, MCP servers and environments."""
