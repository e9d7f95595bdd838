"""The rest of the catalog, as the check of one tool, prompt or resource sees it."""

from collections.abc import Mapping
from dataclasses import dataclass

from toolbox_mcp.catalog.checking import Checker
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.settings import Settings
from toolbox_mcp.catalog.source_checks import Sources

_NO_TOOLSETS: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Surroundings:
    checker: Checker
    settings: Settings
    sources: Sources
    auth_services: Mapping[str, Document]
    embedding_models: Mapping[str, Document]
    memberships: Mapping[tuple[str, str], frozenset[str]]

    def toolsets_of(self, section: str, name: str) -> frozenset[str]:
        return self.memberships.get((section, name), _NO_TOOLSETS)
