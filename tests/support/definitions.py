"""Checks flat documents in this process, as `validate` and the operator do."""

from pathlib import Path

from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.documents import Document
from toolbox_mcp.plugin import Sandbox


def catalog_of(*documents, folder=Path("/data"), confined=False, data_roots=()):
    bodies = [{key: value for key, value in each.items() if key != "kind"} for each in documents]
    parsed = [
        Document(each["kind"], each.get("name", ""), body)
        for each, body in zip(documents, bodies, strict=True)
    ]
    return build_catalog(parsed, Sandbox(folder, confined, data_roots))


def problems_in(*documents, **sandbox):
    return list(catalog_of(*documents, **sandbox).problems)
