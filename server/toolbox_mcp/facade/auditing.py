"""Who can call a catalog's tools, and what those reach."""

from toolbox_mcp.catalog.callers import Callers
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.catalog.rendered import input_of
from toolbox_mcp.catalog.table_use import CALLERS_SQL, Action, Reach, reach_of
