"""The one pipeline behind every route and transport: identify, authorize, bind, run, screen, audit."""

from toolbox_mcp.calls.discovery import find_tools, unwrap
from toolbox_mcp.calls.documents import get_prompt, read_resource
from toolbox_mcp.calls.invocation import Confirmer, InvalidParams, Invocation, NotFound, identify
from toolbox_mcp.calls.tools import call_tool
