"""The running process: listeners, the admin port, reloads and the drain."""

from toolbox_mcp.plugin.errors import ToolboxError


class CannotListen(ToolboxError):
    """It is defined here so that a server on stdio need not import the HTTP libraries."""
