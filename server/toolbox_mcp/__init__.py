"""An MCP server for databases. `toolbox_mcp.plugin` is its only public Python interface."""

__version__ = "0.2.0"
