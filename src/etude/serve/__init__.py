"""The shells that keep running, or that another program starts. They parse, call and answer.

`review` is the review page, `proxy` the proxy and `wrap`, `mcp` the MCP server, and `hook` what a
coding agent runs. `server` binds and runs an app, and `guard` decides who may talk to it.
"""
