"""The environment's limits on types are honoured, and a reference to a secret is never taken for one."""

import pytest

from tests.support.catalogs import load, messages
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.http_api import api_source, api_tool
from toolbox_mcp.catalog import rendered
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.load.guards import TypeGuards
from toolbox_mcp.catalog.model import Document
from toolbox_mcp.serving.reloading import rendered_origin

API = api_source("https://api.test/")
CONFIG = [MEMORY, sqlite_tool("count"), API, api_tool("fetch", "x")]
SECRET = "//secretmanager.googleapis.com/projects/p/secrets/s/versions/1"


@pytest.mark.parametrize(
    ("variable", "value", "served"),
    [
        ("TOOLBOX_ALLOWED_SOURCES", " postgres, SQLite ", ["count"]),
        ("TOOLBOX_ALLOWED_SOURCES", "gcp-sources", []),
        ("TOOLBOX_DISALLOWED_TOOLS", "wait, SQLite-SQL", ["fetch"]),
    ],
)
def test_a_type_that_the_environment_refuses_is_not_served(tmp_path, variable, value, served):
    catalog = load(tmp_path, CONFIG, **{variable: value})
    assert list(catalog.tools) == served
    assert variable in messages(catalog)[0]


def test_empty_lists_refuse_nothing(tmp_path):
    catalog = load(tmp_path, CONFIG, TOOLBOX_ALLOWED_SOURCES=" ", TOOLBOX_DISALLOWED_TOOLS="")
    assert list(catalog.tools) == ["count", "fetch"]


def test_gcp_sources_stands_for_googles_types():
    source = Document("source", "warehouse", {"type": "bigquery"})
    assert TypeGuards({"TOOLBOX_ALLOWED_SOURCES": "gcp-sources"}).applied_to(source).findings == ()


def test_the_limits_hold_for_a_rendered_catalog(tmp_path, monkeypatch):
    body = {"name": "pause", "type": "wait", "description": "Waits.", "timeout": "1s"}
    documents = [rendered.RenderedDocument("Tool/pause", "digest", "tool", body)]
    key, content = rendered.encode_catalog(
        rendered.RenderedCatalog(revision="1", credentials_revision="1", documents=documents)
    )
    (tmp_path / key).write_bytes(content)
    (tmp_path / rendered.CREDENTIALS_KEY).write_text('{"revision": "1", "values": {}}')
    monkeypatch.setenv("TOOLBOX_DISALLOWED_TOOLS", "wait")
    found = rendered_origin(tmp_path).read()
    catalog = build_catalog(found.documents, found.sandbox)
    assert not catalog.tools
    assert "TOOLBOX_DISALLOWED_TOOLS" in messages(catalog)[0]


@pytest.mark.parametrize("text", [f'__REF__("{SECRET}")', f"Bearer __REF__ ( '{SECRET}' )", "${KEY}"])
def test_a_reference_to_secret_manager_is_refused_by_name(tmp_path, text):
    catalog = load(tmp_path, [API | {"headers": {"X-Key": text}}], KEY=f'__REF__("{SECRET}")')
    assert not catalog.sources
    [message] = messages(catalog)
    assert "X-Key: __REF__" in message
