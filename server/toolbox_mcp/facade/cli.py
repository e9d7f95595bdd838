"""What the two commands share. It is imported at every start, so it stays light."""

from toolbox_mcp import __version__
from toolbox_mcp.cli.group import CUT_RESULT_STATUS, LazyGroup, flags, format_option
