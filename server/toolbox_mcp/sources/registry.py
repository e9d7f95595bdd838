"""The one table of native source types.

A new engine is a package of its name beside this module, and a line in the table, which imports no engine.
"""

import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from toolbox_mcp.plugin import SourceType


class NativeSource(msgspec.Struct, frozen=True):
    """What the server and the operator know of a type without importing it."""

    module: str
    """It defines the type as `SOURCE`, and is a package beside this one or a module in such a package."""
    sql: bool = False
    """It has the tool types `<name>-sql` and `<name>-execute-sql`, and gives values exactly."""
    schema: bool = False
    """A `schema` resource can describe its tables."""
    prebuilt: bool = False
    """Its package holds a prebuilt.yaml, for `--prebuilt <name>` and a Toolset's `prebuilt`."""
    tls: bool = False
    """It has a `tls` field."""
    managed_logins: bool = False
    """The operator can create and rotate its login."""
    file_field: str | None = None
    """The field that names its local file, or `:memory:`."""

    def load(self) -> SourceType[Any]:
        source: SourceType[Any] = importlib.import_module(f"{__package__}.{self.module}").SOURCE
        return source


NATIVE_SOURCES: Mapping[str, NativeSource] = {
    "postgres": NativeSource("postgres", sql=True, schema=True, prebuilt=True, tls=True, managed_logins=True),
    "mysql": NativeSource("mysql", sql=True, schema=True, prebuilt=True, tls=True, managed_logins=True),
    "sqlite": NativeSource("sqlite.database", sql=True, schema=True, prebuilt=True, file_field="database"),
    "duckdb": NativeSource("duckdb.database", sql=True, schema=True, prebuilt=True, file_field="database"),
    "http": NativeSource("http"),
}


def native_names(having: Callable[[NativeSource], object]) -> tuple[str, ...]:
    """The types with a property, in the table's order: `native_names(lambda each: each.sql)`."""
    return tuple(name for name, each in NATIVE_SOURCES.items() if having(each))


PREBUILT_NAMES = native_names(lambda each: each.prebuilt)


def prebuilt_text(name: str) -> str:
    """The tools.yaml of one of PREBUILT_NAMES, with its variables unexpanded."""
    return (Path(__file__).parent / name / "prebuilt.yaml").read_text("utf-8")


def explore_text(name: str, source: str) -> str:
    """The toolset `explore`, on a source of one of PREBUILT_NAMES."""
    text = (Path(__file__).parent / "sql" / "explore.yaml").read_text("utf-8")
    return text.replace("ENGINE", name).replace("SOURCE", source)
