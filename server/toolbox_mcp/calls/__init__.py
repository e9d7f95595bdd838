"""The one pipeline behind every route and transport: identify, authorize, bind, run, screen, audit."""

from toolbox_mcp.calls.documents import get_prompt, read_resource
from toolbox_mcp.calls.request import InvalidParams, NotFound, Request, identify
from toolbox_mcp.calls.tools import call_tool

__all__ = ["InvalidParams", "NotFound", "Request", "call_tool", "get_prompt", "identify", "read_resource"]
