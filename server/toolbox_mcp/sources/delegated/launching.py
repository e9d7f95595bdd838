"""Starts a child with as many of a source's tools as it accepts. Toolbox stops at the first bad one."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from typing import cast

from toolbox_mcp import reasons
from toolbox_mcp.plugin import ConfigError, SourceContext, SourceError
from toolbox_mcp.sources.delegated.binary import NOT_INSTALLED, find_binary
from toolbox_mcp.sources.delegated.child import Child, StartFailure
from toolbox_mcp.sources.delegated.config import DelegatedSourceConfig, DelegatedToolConfig, child_config

Tools = Sequence[DelegatedToolConfig]

# What a driver needs to find certificates, proxies and the workload's identity. Nothing else is passed on.
_VARIABLES = (
    *(
        "HOME",
        "LANG",
        "LD_LIBRARY_PATH",
        "PATH",
        "SSL_CERT_DIR",
        "SSL_CERT_FILE",
        "TMPDIR",
        "TNS_ADMIN",
        "TZ",
    ),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy", "CLOUDSDK_CONFIG"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_LOCATION", "GOOGLE_CLOUD_PROJECT"),
    *("GOOGLE_CLOUD_QUOTA_PROJECT", "GCE_METADATA_HOST"),
)
_EMBEDDING_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
_NAMED_TOOL = re.compile(r'(?:unmarshaling|initialize) tool "([^"]+)"|invalid source for "([^"]+)" tool')
_PREAMBLE = re.compile(
    r"""\A(?:
      (?: toolbox\ failed\ to\ initialize | unable\ to\ initialize\ configs | document\ \d+
        | (?:error\ unmarshaling|unable\ to\ \w+)\ (?:tool|source|config\ file)[^:]*
      ):\s
      | \[\d+:\d+\]\s
      | [\d/]{10}\ [\d:]{8}\s
    )*""",
    re.VERBOSE,
)


def without_preamble(message: str) -> str:
    """Drops the child's references to a file that nobody else can see."""
    return _PREAMBLE.sub("", message)


class Launcher:
    def __init__(self, config: DelegatedSourceConfig, context: SourceContext) -> None:
        self._config = config
        self._context = context
        self.rejected: dict[str, str] = {}
        """Why the child refused each tool that it did, not yet redacted."""

    async def launch(self) -> Child:
        """Raises StartFailure when the source itself is at fault, and SourceError without the binary."""
        rejected: dict[str, str] = {}
        while True:
            tools = [tool for tool in cast(Tools, self._context.tools) if tool.name not in rejected]
            try:
                child = await self._start(tools)
            except StartFailure as failure:
                rejected |= await self._culprits(tools, failure)
            else:
                self.rejected = rejected
                return child

    async def _culprits(self, tools: Tools, failure: StartFailure) -> Mapping[str, str]:
        if not (failure.blames_tools and tools):
            raise failure
        name, kind = found.groups() if (found := _NAMED_TOOL.search(str(failure))) else (None, None)
        named = [tool for tool in tools if tool.name == name or tool.type == kind]
        if named or len(tools) == 1:
            return {tool.name: str(failure) for tool in named or tools}
        middle = len(tools) // 2
        for half in (tools[:middle], tools[middle:]):
            try:
                await (await self._start(half)).stop()
            except StartFailure as narrower:
                return await self._culprits(half, narrower)
        raise failure

    async def _start(self, tools: Tools) -> Child:
        binary, context = find_binary(), self._context
        if binary is None or sys.platform != "linux":
            problem = "is delegated, which works only on Linux" if binary else NOT_INSTALLED
            raise SourceError(f"a {self._config.type} source {problem}", reason=reasons.NOT_INSTALLED)
        names = _VARIABLES + (_EMBEDDING_VARIABLES if context.embedding_models else ())
        try:
            return await Child.start(
                binary,
                child_config(self._config, tools, context.embedding_models),
                ["--sql-commenter"] if context.sql_commenter else [],
                {name: os.environ[name] for name in names if name in os.environ},
            )
        except ConfigError as error:
            raise StartFailure(f"an embedding model {error}") from None
        except OSError as error:
            raise StartFailure(f"Toolbox cannot be started: {error}") from None
