"""Who may call what: identity, access policies and rate limits. See docs/reference/access.md."""

from toolbox_mcp.access.errors import AccessDenied
from toolbox_mcp.access.guard import Guard
from toolbox_mcp.access.identity import ANONYMOUS, Caller, Identity, Target
from toolbox_mcp.access.resource import METADATA_PATH
