"""`keepLastGood`: holds a tool's edit back from callers until its source has accepted it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.last_good import may_stand_in
from toolbox_mcp.catalog.model import Catalog, CatalogInput, Document, ToolEntry
from toolbox_mcp.runtime.live_source import LiveSource


class Edit(msgspec.Struct, frozen=True):
    """A tool that differs from its last good version, and that its source has not yet accepted."""

    document: Document
    entry: ToolEntry | None
    """None if it is invalid."""
    is_held: bool
    """False for an edit to permissions, which must apply at once, until the source rejects it."""
    kept: Document | None = None
    """What is served in its place."""

    @property
    def key(self) -> str:
        """The name that its source verifies it under. No tool's name has a space."""
        return f"{self.document.name} (edit)" if self.is_held else self.document.name


class LastGood:
    """Builds the catalog to serve. `note` runs on the event loop, and `build` after it in a thread."""

    def __init__(self) -> None:
        self.edits: Mapping[str, Edit] = {}
        self._written: Catalog | None = None
        """The catalog with every edit in it."""
        self._accepted: dict[str, Document] = {}
        self._rejected: dict[str, Mapping[str, Any]] = {}

    def note(self, sources: Mapping[str, LiveSource]) -> bool:
        """Record what the sources have found. True if other versions should now be served."""
        written = self._written
        if written is None or not written.settings.keep_last_good:
            self._accepted, self._rejected = {}, {}
            return False
        documents = _tools(written)
        self._accepted = {name: each for name, each in self._accepted.items() if name in documents}
        self._rejected = {name: each for name, each in self._rejected.items() if name in self.edits}
        is_due = False
        for name, entry in written.tools.items():
            edit = self.edits.get(name)
            live = sources.get(entry.source or "")
            found = live.verifications.get(edit.key if edit else name) if live else None
            if found and found.tool is not entry.tool:
                continue
            if entry.source is None or (found and not found.fault):
                self._accepted[name] = documents[name]
                is_due |= bool(edit)
            elif edit and found and found.conclusive:
                self._rejected[name] = edit.document.body
                is_due |= not edit.is_held
        return is_due

    def build(self, given: CatalogInput, served: Catalog | None) -> Catalog:
        """`served` is the catalog in use."""
        written = build_catalog(given.documents, given.sandbox, self._written, revision=given.revision)
        edits = self._edits(written, given) if written.settings.keep_last_good else {}
        held = {id(each.document): each.kept for each in edits.values() if each.is_held}
        catalog = written
        if held:
            documents = [kept for each in given.documents if (kept := held.get(id(each), each))]
            # Each tool stays the object that its source has verified.
            earlier = served.checked if served else {}
            keys = earlier.keys() & {("tool", name) for name, each in edits.items() if each.kept}
            previous = replace(written, checked={**written.checked, **{key: earlier[key] for key in keys}})
            catalog = build_catalog(documents, given.sandbox, previous, revision=given.revision)
            # A toolset misses no member that is kept.
            remaining = set(catalog.problems)
            problems = [each for each in written.problems if each.kind == "tool" or each in remaining]
            catalog = replace(catalog, documents=given.documents, problems=problems)
        self._written, self.edits = written, edits
        return catalog

    def _edits(self, written: Catalog, given: CatalogInput) -> dict[str, Edit]:
        edits = {}
        for name, document in _tools(written).items():
            accepted, entry = self._accepted.get(name), written.tools.get(name)
            # Every pod must fall back on the same version, so the operator names it.
            good = given.last_good.get(document.id) if document.id else accepted
            if good is None or any(each and each.body == document.body for each in (good, accepted)):
                continue
            if entry and not _can_be_tried(entry, written):
                continue
            if may_stand_in(good.body, document.body):
                edits[name] = Edit(document, entry, True, good)
            elif entry:
                edits[name] = Edit(document, entry, self._rejected.get(name) == document.body)
        return edits


def _tools(catalog: Catalog) -> dict[str, Document]:
    """The first of each name, which is the one that counts."""
    return {
        each.name: each for each in reversed(catalog.documents) if each.kind == "tool" and not each.refused
    }


def _can_be_tried(entry: ToolEntry, catalog: Catalog) -> bool:
    """A source that holds its tools can check only those that it serves."""
    return bool(entry.source and entry.tool.verify and not catalog.sources[entry.source].type.holds_tools)
