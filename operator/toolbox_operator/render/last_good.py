"""`keepLastGood` for the faults that rendering finds. Pods deal with those that only a database can see."""

from collections.abc import Mapping
from dataclasses import replace

from toolbox_mcp.facade.catalog import Catalog, GoodVersion, may_stand_in
from toolbox_mcp.plugin import Sandbox
from toolbox_operator.api.readiness import INVALID
from toolbox_operator.render.catalog import check_entries
from toolbox_operator.render.entries import CatalogEntry
from toolbox_operator.render.secrets import has_code_in_secret


def with_last_good(
    judged: dict[str, CatalogEntry], versions: Mapping[str, GoodVersion], sandbox: Sandbox, checked: Catalog
) -> dict[str, CatalogEntry]:
    """An invalid Tool keeps its problem, and ships as its last good version if that still passes."""
    entries = judged | {
        id: replace(judged[id], last_good=each)
        for id, each in versions.items()
        if id in judged and not has_code_in_secret(judged[id])
    }
    kept = {
        id: replace(entry, body=good.body, digest=good.digest, shipped=True)
        for id, entry in entries.items()
        if (good := entry.last_good) and good.body and entry.problem and entry.problem.reason == INVALID
        if may_stand_in(good.body, entry.body)
    }
    if not kept:
        return entries
    tried = entries | {id: replace(each, problem=None) for id, each in kept.items()}
    again, _ = check_entries(list(tried.values()), sandbox, checked)
    return entries | {id: each for id, each in kept.items() if again[id].shipped}
