"""The client of a call that has no MCP connection."""

from collections.abc import Mapping
from typing import Any

from toolbox_mcp.plugin import InputRequest, ToolError


class SilentClient:
    @property
    def capabilities(self) -> Mapping[str, Any]:
        return {}

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        pass

    async def log(self, level: str, data: Any) -> None:
        pass

    async def ask(self, requests: Mapping[str, InputRequest]) -> Mapping[str, Mapping[str, Any]]:
        raise ToolError("this tool asks for input, which only an MCP client can give")
