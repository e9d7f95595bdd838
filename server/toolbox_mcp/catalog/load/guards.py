"""What Toolbox's later releases read beside the definitions: limits on types, and references to secrets."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from toolbox_mcp.catalog.model import Document
from toolbox_mcp.catalog.problems import FieldPath, Finding, dotted

ALLOWED_SOURCES = "TOOLBOX_ALLOWED_SOURCES"
DISALLOWED_TOOLS = "TOOLBOX_DISALLOWED_TOOLS"

_GCP_SOURCES = (
    *("alloydb-admin", "alloydb-postgres", "bigquery", "bigtable", "cloud-gemini-data-analytics"),
    *("cloud-healthcare", "cloud-logging-admin", "cloud-monitoring", "cloud-sql-admin", "cloud-sql-mssql"),
    *("cloud-sql-mysql", "cloud-sql-postgres", "cloud-storage", "databaseinsights", "datalineage"),
    *("dataplex", "dataproc", "firestore", "looker", "serverless-spark", "spanner"),
)
_SECRET_REFERENCE = re.compile(r"""__REF__\s*\(\s*\\?["'/]""")

_USE_A_VARIABLE = "put the secret in an environment variable, and write ${NAME} in its place"


class TypeGuards:
    """The types of source and tool that the environment lets a server have."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._sources = _listed(environment.get(ALLOWED_SOURCES, ""))
        if "gcp-sources" in self._sources:
            self._sources.update(_GCP_SOURCES)
        self._tools = _listed(environment.get(DISALLOWED_TOOLS, ""))

    def applied_to(self, document: Document) -> Document:
        """The document, made invalid if its type is refused."""
        name = str(document.body.get("type")).lower()
        if document.kind == "source" and self._sources and name not in self._sources:
            message = f"{ALLOWED_SOURCES} does not list the type {name}; add it there, or remove the source"
        elif document.kind == "tool" and name in self._tools:
            message = f"{DISALLOWED_TOOLS} lists the type {name}; take it out there, or remove the tool"
        else:
            return document
        return replace(document, findings=(*document.findings, Finding(message, ("type",))))


def _listed(text: str) -> set[str]:
    return {entry.strip().lower() for entry in text.split(",")} - {""}


def secret_references(value: Any, advice: str = _USE_A_VARIABLE, path: FieldPath = ()) -> Iterator[Finding]:
    """Toolbox fetches each of these from Secret Manager. Here its text would be sent as the secret."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from secret_references(inner, advice, (*path, key))
    elif isinstance(value, str) and _SECRET_REFERENCE.search(value):
        yield Finding(f"{dotted(path)}: __REF__(…) is not looked up in Secret Manager; {advice}", path)
