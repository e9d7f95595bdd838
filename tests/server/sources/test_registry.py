import subprocess
import sys

import pytest

from toolbox_mcp.catalog import types
from toolbox_mcp.catalog.types import source_origin
from toolbox_mcp.plugin import Plugin
from toolbox_mcp.plugin.package import InstalledPlugins
from toolbox_mcp.sources import registry
from toolbox_mcp.sources.registry import NATIVE_SOURCES, prebuilt_text


@pytest.mark.parametrize("name", NATIVE_SOURCES)
def test_the_table_says_what_each_type_has(name):
    row = NATIVE_SOURCES[name]
    source = row.load()
    assert row.sql == ({f"{name}-sql", f"{name}-execute-sql"} <= source.tools.keys())
    assert row.tls == ("tls" in source.config.model_fields)
    assert row.file_field in (None, *source.config.model_fields)
    assert not row.prebuilt or f"type: {name}" in prebuilt_text(name)


def test_reading_the_table_imports_no_engine():
    program = "import sys, toolbox_mcp.sources.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [each for each in modules if each.startswith("toolbox_mcp.sources.")] == [registry.__name__]


def test_a_plugin_takes_over_a_delegated_name_but_no_native_one(monkeypatch):
    names = ("postgres", "clickhouse", "mongodb", "abacus")
    assert [source_origin(name) for name in names] == ["native", "delegated", "delegated", None]
    plugin = Plugin(sources=dict.fromkeys(["postgres", "clickhouse"], NATIVE_SOURCES["sqlite"].load()))
    monkeypatch.setattr(types, "installed_plugins", lambda: InstalledPlugins([plugin], []))
    assert [source_origin(name) for name in names] == ["native", "plugin", "delegated", None]
