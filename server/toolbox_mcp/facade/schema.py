"""Reading the tables of a catalog's SQL source from this machine."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, cast

from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.model import CatalogInput
from toolbox_mcp.catalog.problems import suggestion
from toolbox_mcp.facade.files import YamlError, read_piped
from toolbox_mcp.facade.sources import SQL_TYPES
from toolbox_mcp.plugin import Limits, ToolError
from toolbox_mcp.plugin.call import own_call
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.secrets import redacted
from toolbox_mcp.sources.sql.database import Database
from toolbox_mcp.sources.sql.schema import Table, TableColumn

_TIMEOUT = 120.0


class SchemaError(ToolboxError):
    """The tables cannot be read, or are not those that were asked for."""


class SourceSchema(NamedTuple):
    source: str
    engine: str
    tables: list[Table]
    needs_claims: bool


def tools_yaml_input(paths: Sequence[Path]) -> CatalogInput | None:
    """None unless the paths define a source as a tools.yaml does. Raises UnreadableCatalog or SchemaError."""
    piped = Path("<stdin>")
    try:
        texts = {piped: read_piped(sys.stdin.buffer)} if Path("-") in paths else {}
    except YamlError as error:
        raise SchemaError(f"{piped} {error}") from None
    given = [
        ConfigFiles(folder=path) if path.is_dir() else ConfigFiles((path,), texts=texts)
        for path in (piped if each == Path("-") else each for each in paths)
    ]
    if not any(each.kind == "source" for files in given for each in files.read_leniently(None)[0]):
        return None
    files = ConfigFiles(tuple(path for each in given for path in each.paths()), texts=texts)
    return CatalogInput(files.read(os.environ), files.sandbox)


def read_schema(catalog: CatalogInput, source: str | None) -> SourceSchema:
    """Of the named source, or else the only one. No other is opened. Raises SchemaError."""
    logging.getLogger("toolbox_mcp").setLevel(logging.CRITICAL)  # The error says the same.
    sources = [each for each in catalog.documents if each.kind == "source"]
    names = sorted({each.name for each in sources})
    if not names:
        raise SchemaError("the files define no source")
    if source is None and names[1:]:
        raise SchemaError(f"choose one of the sources with --source: {', '.join(names)}")
    if (name := source or names[0]) not in names:
        raise SchemaError(f'the files define no source "{name}"{suggestion(name, names)}')
    chosen = [each for each in sources if each.name == name]
    for each in chosen:
        if (engine := each.body.get("type")) and engine not in SQL_TYPES:
            raise SchemaError(f"source {name} has the type {engine}, and not one of {', '.join(SQL_TYPES)}")
    # There is no caller whose claims could be set, and a schema is the same for all.
    for_anyone = [replace(each, body={**each.body, "claimSettings": []}) for each in chosen[:1]]
    needs_claims = bool(chosen[0].body.get("claimSettings"))
    documents = [*for_anyone, *chosen[1:]] if needs_claims else chosen
    return SourceSchema(name, *asyncio.run(_read(replace(catalog, documents=documents), name)), needs_claims)


async def _read(catalog: CatalogInput, name: str) -> tuple[str, list[Table]]:
    async with contextlib.aclosing(Runtime(RuntimeOptions())) as runtime:
        await runtime.load(catalog)
        if errors := [str(each) for each in runtime.snapshot.catalog.problems if each.severity == "error"]:
            raise SchemaError("\n".join(errors))
        live = runtime.snapshot.sources[name]
        await live.refresh()
        if live.failure:
            raise SchemaError(f"source {name}: {live.failure.detail}")
        try:
            tables = await cast(Database, live.source).read_tables(own_call(Limits(timeout=_TIMEOUT)))
        except ToolError as error:
            raise SchemaError(f"source {name}: {redacted(str(error), live.secrets)}") from None
        return live.entry.config.type, tables
