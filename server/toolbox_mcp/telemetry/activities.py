from toolbox_mcp.telemetry.spans import TransportName

__all__ = ["TransportName"]
