"""Calling a running server."""

from toolbox_mcp.client import NoAnswer, Reply, request
