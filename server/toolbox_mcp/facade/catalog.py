"""Checking definitions as a pod would, the terms in which faults are told, and the form that pods read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from toolbox_mcp import reasons
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.discovery import estimated_tokens
from toolbox_mcp.catalog.last_good import may_stand_in
from toolbox_mcp.catalog.load.guards import secret_references
from toolbox_mcp.catalog.load.yaml import MAX_DEPTH
from toolbox_mcp.catalog.model import KINDS, MEMBER_SECTIONS, RESTRICTING_KINDS, Catalog, Document
from toolbox_mcp.catalog.problems import (
    FieldPath,
    Finding,
    InvalidDefinition,
    Problem,
    Severity,
    dotted,
    parse,
    suggestion,
)
from toolbox_mcp.catalog.rendered import (
    CATALOG_KEY,
    CREDENTIALS_KEY,
    DATA_FOLDER,
    UNDECODABLE,
    Credential,
    DefinitionStatus,
    GoodVersion,
    RenderedCatalog,
    RenderedCredentials,
    RenderedDocument,
    ServerStatus,
    decode_catalog,
    encode_catalog,
    with_credentials,
)
from toolbox_mcp.catalog.types import declared_parameters, parameter_keys
from toolbox_mcp.catalog.validate.access import RULE_LISTS, with_refused_rules
from toolbox_mcp.catalog.validate.targets import Member, Reference, TargetHistory, TargetResolver
from toolbox_mcp.plugin import Sandbox


def check_documents(
    documents: Sequence[Document], sandbox: Sandbox, previous: Catalog | None
) -> tuple[dict[str, list[Problem]], Catalog]:
    """The problems by document id, and a catalog that saves work when it is passed back as `previous`."""
    catalog = build_catalog(documents, sandbox, previous)
    problems: dict[str, list[Problem]] = defaultdict(list)
    for problem in catalog.problems:
        problems[problem.id].append(problem)
    return dict(problems), catalog


def parameters_of(tool: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Each parameter as written, from every list that the tool's type may declare."""
    return [each for _, each in declared_parameters(tool)]
