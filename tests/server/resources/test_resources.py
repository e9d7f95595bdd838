"""Text, file and schema resources, read through a running server."""

import json
import os
import sqlite3

import pytest

from tests.support.catalogs import catalog_of, problems_in
from toolbox_mcp.plugin import Call, Limits, ToolError


def resource(name, type, **fields):
    kind = "resourceTemplate" if "uriTemplate" in fields else "resource"
    return {"kind": kind, "name": name, "type": type, **fields}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resources")
    files = {
        "docs/guide.md": "\ufeff# Café",
        "docs/deep/a b.txt": "deep",
        "docs/long.txt": "éééé",
        "docs/binary.txt": "a\0b",
        "docs/key.pem": "hush",
        "docs/.hidden.txt": "hush",
        "docs/.git/notes.txt": "hush",
        "docs/..2026_01_01/mounted.txt": "mounted",
        "docs-private/plan.txt": "hush",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "docs/mounted.txt").symlink_to("..2026_01_01/mounted.txt")
    (folder / "docs/link.txt").symlink_to("../docs-private/plan.txt")
    os.mkfifo(folder / "docs/pipe.txt")
    sqlite3.connect(folder / "hotels.db").executescript(
        "CREATE TABLE rooms (number INTEGER)"
    ).connection.close()
    return folder


@pytest.fixture(scope="module")
def server(serve_module, folder):
    config = [
        {"kind": "source", "name": "db", "type": "sqlite", "database": "hotels.db"},
        resource("note", "text", text="é {{not a template"),
        resource("room", "text", uriTemplate="notes://rooms/{room}", text="Room {{.room}}"),
        resource("guide", "file", path="docs/guide.md"),
        resource("long", "file", path="docs/long.txt", maxSize=5),
        resource("docs", "file", uriTemplate=f"file://{folder}/docs/{{path}}", allowedPaths=["docs"]),
        resource("tables", "schema", source="db"),
    ]
    return serve_module(config, folder=folder)


def read(server, uri):
    [content] = server.rpc("resources/read", {"uri": uri})["result"]["contents"]
    return content["text"]


def test_resources_are_listed_with_their_size_and_media_type(server):
    listed = {each["uri"]: each for each in server.rpc("resources/list")["result"]["resources"]}
    assert listed["text://note"]["size"] == 19
    assert listed["file://guide"]["mimeType"] == "text/markdown"


def test_text_is_a_template_only_when_its_address_has_variables(server):
    assert read(server, "text://note") == "é {{not a template"
    assert read(server, "notes://rooms/12%20b") == "Room 12 b"


def test_a_file_is_read_afresh_each_time(server, folder):
    assert read(server, "file://guide") == "# Café"
    (folder / "docs/guide.md").write_text("# New")
    assert read(server, "file://guide") == "# New"


def test_a_long_file_is_cut_between_characters_with_a_notice(server):
    assert read(server, "file://long") == "éé\n\n[Truncated at the limit of 5 bytes]"


@pytest.mark.parametrize(("path", "text"), [("deep/a%20b.txt", "deep"), ("mounted.txt", "mounted")])
def test_a_template_reads_the_files_under_its_folders(server, folder, path, text):
    assert read(server, f"file://{folder}/docs/{path}") == text


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [
        ("../docs-private/plan.txt", -32603, "segment"),
        ("%2e%2e%2ftools.yaml", -32603, "segment"),
        ("../absent.txt", -32603, "segment"),
        ("deep/../guide.md", -32603, "segment"),
        ("./guide.md", -32603, "segment"),
        ("/guide.md", -32603, "segment"),
        ("guide.md/", -32603, "segment"),
        ("..2026_01_01/mounted.txt", -32603, "segment"),
        ("link.txt", -32603, "outside the folders"),
        ("a%00.txt", -32603, "outside the folders"),
        (".hidden.txt", -32603, "hidden files"),
        (".git/notes.txt", -32603, "hidden files"),
        ("key.pem", -32603, "only files that end in"),
        ("binary.txt", -32603, "not UTF-8 text"),
        ("absent.txt", -32002, ""),
        ("pipe.txt", -32002, ""),
        pytest.param("a" * 300 + ".txt", -32002, "", id="too long"),
    ],
)
def test_a_template_reads_nothing_else(server, folder, path, code, message):
    error = server.rpc("resources/read", {"uri": f"file://{folder}/docs/{path}"})["error"]
    assert error["code"] == code
    assert message in error["message"]


def test_a_schema_resource_follows_the_database(server, folder):
    assert "guests" not in read(server, "schema://tables")
    sqlite3.connect(folder / "hotels.db").executescript("CREATE TABLE guests (name TEXT)").connection.close()
    tables = json.loads(read(server, "schema://tables"))["tables"]
    assert len(tables) == 2
    assert "guests" in json.dumps(tables)


@pytest.mark.parametrize(
    ("definition", "severity", "message"),
    [
        (resource("r", "file", path="absent.md"), "error", "is not a file"),
        (resource("r", "file", path="docs/key.pem"), "error", "only files that end in"),
        (resource("r", "file"), "error", "is required"),
        (resource("r", "file", uriTemplate="file:///{name}"), "error", "{path} as its one variable"),
        (resource("r", "schema"), "error", "must name a source"),
    ],
)
def test_a_faulty_resource_is_reported(folder, definition, severity, message):
    [problem] = problems_in(definition, folder=folder)
    assert problem.severity == severity
    assert message in problem.message


def test_an_object_names_only_files_on_a_data_volume_which_need_not_exist_yet(folder):
    sandbox = {"folder": folder, "confined": True, "data_roots": (folder / "docs",)}
    assert not problems_in(resource("r", "file", path="docs/later.md"), **sandbox)
    for fields in ({"path": "docs/link.txt"}, {"uriTemplate": "file:///{path}", "allowedPaths": ["."]}):
        [problem] = problems_in(resource("r", "file", **fields), **sandbox)
        assert "not under a data volume" in problem.message


@pytest.mark.parametrize("confined", [False, True])
async def test_a_template_with_no_allowed_paths_stays_in_its_sandbox(folder, confined):
    docs = folder / "docs"
    sandbox = {"folder": folder, "confined": True, "data_roots": (docs,)} if confined else {"folder": docs}
    template = (
        catalog_of(resource("r", "file", uriTemplate="file://{path}"), **sandbox).templates["r"].resource
    )

    def reading(path):
        return template.read(None, Call("r", {"path": str(path)}, {}, Limits(), None, {}))

    assert await reading(docs / "mounted.txt") == "mounted"
    with pytest.raises(ToolError, match="outside the folders"):
        await reading(folder / "docs-private/plan.txt")
