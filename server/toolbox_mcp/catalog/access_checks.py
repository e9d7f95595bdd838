"""Checks the definitions that restrict access. An invalid one is kept, as broken, so that it still does."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from toolbox_mcp import access
from toolbox_mcp.access.config import AUTH_SERVICE_TYPES, AccessPolicyConfig, AuthServiceConfig
from toolbox_mcp.catalog.checking import Checker, parse, type_name
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.catalog.entries import AccessRules
from toolbox_mcp.catalog.explanations import suggestion
from toolbox_mcp.catalog.problems import Finding
from toolbox_mcp.catalog.settings import Settings
from toolbox_mcp.catalog.target_checks import warn_of_absent_targets
from toolbox_mcp.plugin import ConfigError

RESTRICTING_KINDS = ("authService", "accessPolicy", "settings")


def check_access(
    checker: Checker, documents: Mapping[str, Mapping[str, Document]], clashed: Iterable[Document]
) -> tuple[Settings, AccessRules]:
    broken = [document for document in clashed if document.kind in RESTRICTING_KINDS]

    def sound(kind: str, read: Callable[[Mapping[str, Any]], Any]) -> list[Any]:
        configs = []
        for document in documents[kind].values():
            config = checker.check(document, lambda _, body=document.body: read(body))  # type: ignore[misc]
            if config is None:
                broken.append(document)
            else:
                configs.append(config)
        return configs

    [settings, *_] = [*sound("settings", lambda body: parse(Settings, body)), Settings()]
    services = sound("authService", _auth_service)
    policies = sound("accessPolicy", lambda body: parse(AccessPolicyConfig, body))
    for kind, name, message in access.warnings(services, policies, settings.access):
        checker.report(documents[kind][name], Finding(message, severity="warning"))
    warn_of_absent_targets(checker, documents, settings, policies)
    return settings, AccessRules(services, policies, [_as_broken(each) for each in broken])


def _as_broken(document: Document) -> tuple[str, str, Mapping[str, Any] | None]:
    """A body with an unset variable in it says nothing reliable about what it was meant to cover."""
    is_incomplete = any(finding.severity == "error" for finding in document.findings)
    return document.kind, document.name, None if is_incomplete else document.body


def _auth_service(body: Mapping[str, Any]) -> AuthServiceConfig:
    name = type_name(body)
    if name not in AUTH_SERVICE_TYPES:
        raise ConfigError(f'unknown auth service type "{name}"{suggestion(name, AUTH_SERVICE_TYPES)}', "type")
    return parse(AUTH_SERVICE_TYPES[name], body)
