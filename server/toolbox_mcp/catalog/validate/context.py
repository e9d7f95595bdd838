"""What a tool, prompt or resource takes from the rest of the catalog: references, toolsets and limits."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from toolbox_mcp.access import Target
from toolbox_mcp.access.config import AccessPolicyConfig
from toolbox_mcp.catalog.config import Settings
from toolbox_mcp.catalog.model import Document
from toolbox_mcp.catalog.validate.checker import Checker
from toolbox_mcp.catalog.validate.sources import EmbeddingModels, SourceIndex
from toolbox_mcp.plugin import Limits, Model
from toolbox_mcp.plugin.call import LimitsConfig

_NO_TOOLSETS: frozenset[str] = frozenset()
_ARGUMENT = re.compile(r"""\barguments\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*['"](.+?)['"])""")

_TOOLBOX_TIMEOUTS = ("timeout", "query_timeout")


class ValidationContext(msgspec.Struct, frozen=True):
    """The rest of the catalog, as the check of one tool, prompt or resource sees it."""

    checker: Checker
    settings: Settings
    sources: SourceIndex
    auth_services: Mapping[str, Document]
    embedding_models: EmbeddingModels
    memberships: Mapping[tuple[str, str], frozenset[str]]
    policies: Sequence[AccessPolicyConfig]

    def toolsets_of(self, section: str, name: str) -> frozenset[str]:
        return self.memberships.get((section, name), _NO_TOOLSETS)

    def condition_arguments(self, tool: Document) -> frozenset[str]:
        """The arguments that the conditions of the rules over a tool read."""
        rules = [rule for policy in self.policies for rule in policy.rules if rule.condition]
        if not rules:
            return frozenset()
        source, labels = tool.body.get("source"), tool.body.get("labels")
        toolsets = self.toolsets_of("tools", tool.name)
        target = Target("tool", tool.name, toolsets, str(source), labels if isinstance(labels, dict) else {})
        return frozenset(
            name
            for rule in rules
            if target.is_among(rule.targets) or replace(target, read_only=True).is_among(rule.targets)
            for name in arguments_read(rule.condition)
        )


def arguments_read(condition: str | None) -> set[str]:
    return {dotted or indexed for dotted, indexed in _ARGUMENT.findall(condition or "")}


@functools.lru_cache(maxsize=1024)
def limits_in_force(caps: LimitsConfig | None, *asked: LimitsConfig | None) -> Limits:
    """For each limit, the first that is set in `asked` or else the default, and no more than its cap."""
    defaults = Limits()
    found: dict[str, Any] = {}
    for name in LimitsConfig.model_fields:
        given = (value for each in asked if (value := getattr(each, name, None)))
        value = next(given, getattr(defaults, name))
        found[name] = min(filter(None, (value, getattr(caps, name, None))), default=None)
    return Limits(**found)


def implied_limits(*configs: Model | None) -> LimitsConfig | None:
    """A definition that asks for a long timeout in Toolbox's words should not be cut at our default."""
    asked = (vars(config).get(name) for config in configs if config for name in _TOOLBOX_TIMEOUTS)
    longest = max((seconds for seconds in asked if isinstance(seconds, float)), default=0.0)
    return LimitsConfig.model_construct(timeout=longest) if longest > Limits().timeout else None
