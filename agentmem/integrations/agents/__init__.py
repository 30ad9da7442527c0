"""Coding agents: hooks, their setup, and the MCP server."""
