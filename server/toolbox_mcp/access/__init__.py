"""Who may call what: identity, access policies and rate limits. See docs/access.md."""

from toolbox_mcp.access.advice import warnings
from toolbox_mcp.access.challenges import METADATA_PATH
from toolbox_mcp.access.guard import Guard
from toolbox_mcp.access.parties import ANONYMOUS, Caller, Identity, Target
from toolbox_mcp.access.refusals import Refused

__all__ = ["ANONYMOUS", "METADATA_PATH", "Caller", "Guard", "Identity", "Refused", "Target", "warnings"]
