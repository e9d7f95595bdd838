"""The server's configuration models, from which the operator's kinds borrow their fields."""

from collections.abc import Mapping

from toolbox_mcp import prompts, resources
from toolbox_mcp.access.config import (
    AUTH_SERVICE_TYPES,
    OR_UNKNOWN,
    AccessPolicyConfig,
    AccessRule,
    AuthServiceConfig,
    SharedStateConfig,
)
from toolbox_mcp.catalog.config import GroupConfig, Settings
from toolbox_mcp.plugin import Model
from toolbox_mcp.screening.config import ModelArmorConfig, ScreeningRule
from toolbox_mcp.sources.http.config import HttpToolConfig
from toolbox_mcp.sources.registry import NATIVE_SOURCES
from toolbox_mcp.sources.sql.config import JournalConfig, TlsConfig, WriteToolConfig
from toolbox_mcp.sources.wait import WaitConfig
from toolbox_mcp.telemetry.config import OtlpConfig, TelemetryConfig

_ModelByType = Mapping[str, type[Model]]

# Built-in types only: a CRD must not depend on which plugins were installed where it was generated.
SOURCE_TYPES: _ModelByType = {name: each.load().config for name, each in NATIVE_SOURCES.items()}
TOOL_TYPES: _ModelByType = {"*-sql": WriteToolConfig, "http": HttpToolConfig, "wait": WaitConfig}
PROMPT_TYPES: _ModelByType = {name: each.config for name, each in prompts.TYPES.items()}
RESOURCE_TYPES: _ModelByType = {name: each.config for name, each in resources.TYPES.items()}
