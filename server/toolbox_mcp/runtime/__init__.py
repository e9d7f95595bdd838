"""The catalog that is being served, with its open sources, and the swap to the next one."""

from toolbox_mcp.runtime.reloading import Runtime, RuntimeOptions
from toolbox_mcp.runtime.snapshot import Snapshot
