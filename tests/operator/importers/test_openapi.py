import json
import threading
from typing import Annotated, Literal

import pytest
import uvicorn
from fastapi import Cookie, Depends, FastAPI, Form, Header, Query, UploadFile
from fastapi.security import APIKeyHeader
from pydantic import BaseModel

from tests.support.importing import Imported
from tests.support.ports import free_port
from tests.support.server import run_command
from tests.support.waiting import eventually


class Address(BaseModel):
    city: str


class Guest(BaseModel):
    name: str
    nights: int = 1
    address: Address | None = None


api = FastAPI(title="Front desk")
Key = Annotated[str, Depends(APIKeyHeader(name="X-Key"))]


@api.get("/rooms/{room_id}", operation_id="getRoom", tags=["rooms"])
def room(
    room_id: int,
    key: Key,
    view: Literal["sea", "C++"] | None = None,
    beds: Annotated[list[int], Query()] = [],  # noqa: B006
    x_floor: Annotated[int | None, Header()] = None,
    session: Annotated[str | None, Cookie()] = None,
):
    return {"room": room_id, "key": key, "view": view, "beds": beds, "floor": x_floor}


@api.post("/guests", operation_id="addGuest", tags=["guests"])
def add_guest(guest: Guest):
    return guest


@api.put("/guests/{name}", operation_id="renameGuest", tags=["guests"])
def rename_guest(name: str, guest: Guest):
    return {"from": name, "to": guest.name}


@api.post("/sums", operation_id="add up")
def add_up(numbers: list[int]):
    return {"sum": sum(numbers)}


@api.post("/notes", operation_id="note")
def note(text: Annotated[str, Form()]):
    return {"text": text}


@api.post("/photos", operation_id="upload")
def upload(photo: UploadFile):
    return {"size": photo.size}


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    """The document that the running service describes itself with, and the flags that import it."""
    server = uvicorn.Server(uvicorn.Config(api, port=free_port(), log_level="error", loop="asyncio"))
    thread = threading.Thread(target=server.run)
    thread.start()
    eventually(lambda: server.started)
    path = tmp_path_factory.mktemp("api") / "desk.json"
    path.write_text(json.dumps(api.openapi()))
    yield ["--openapi", path, "--base-url", f"http://127.0.0.1:{server.config.port}"]
    server.should_exit = True
    thread.join()


@pytest.fixture(scope="module")
def imported(spec):
    return Imported(*spec, "--secrets", "include", env={"DESK_APIKEY_HEADER": "k-1"})


@pytest.fixture(scope="module")
def server(imported, serve_module, tmp_path_factory):
    return imported.preview(serve_module, tmp_path_factory.mktemp("preview"))


@pytest.mark.parametrize(
    ("tool", "arguments", "answer"),
    [
        ("getRoom", {"room_id": 7}, {"room": 7, "key": "k-1", "view": None, "beds": [], "floor": None}),
        (
            "getRoom",
            {"room_id": 7, "view": "C++", "beds": [1, 2], "x_floor": "3"},
            {"room": 7, "key": "k-1", "view": "C++", "beds": [1, 2], "floor": 3},
        ),
        ("addGuest", {"name": 'a "b"'}, {"name": 'a "b"', "nights": 1, "address": None}),
        (
            "addGuest",
            {"name": "a", "nights": 2, "address": {"city": "Évora"}},
            {"name": "a", "nights": 2, "address": {"city": "Évora"}},
        ),
        ("renameGuest", {"name": "a b?", "body": {"name": "c"}}, {"from": "a b?", "to": "c"}),
        ("add_up", {"body": [9007199254740992, 1]}, {"sum": 9007199254740993}),
        ("note", {"text": "a&b=c"}, {"text": "a&b=c"}),
    ],
)
def test_an_imported_tool_calls_the_real_service(server, tool, arguments, answer):
    assert server.rows(tool, **arguments) == [[answer]]


def test_the_toolset_has_every_tool_and_what_was_skipped_is_named(imported, server):
    assert list(server.tools("/mcp/desk")) == ["getRoom", "addGuest", "renameGuest", "add_up", "note"]
    assert 'skipped POST /photos: it takes a body of the type "multipart/form-data"' in imported.warnings
    assert (
        "GET /rooms/{room_id}: left out an optional input: it takes session as a cookie" in imported.warnings
    )


def test_filters_choose_by_tag_and_method(spec):
    assert Imported(*spec, "--tag", "guests", "--method", "PUT").spec("Toolset/desk")["tools"] == [
        "rename-guest"
    ]


@pytest.mark.parametrize(("others", "status"), [([], 1), (["--tag", "guests"], 0)])
def test_a_tag_that_no_operation_has_is_named(spec, others, status):
    done = run_command("toolbox-operator", "import", *spec, "--tag", "guest", *others)
    assert done.returncode == status
    assert 'no operation has the tag "guest"; did you mean "guests"?' in done.stderr


OLDER = """\
openapi: 3.0.3
info: {title: Tree, version: "1"}
servers: [{url: "https://{region}.example.com/v1", variables: {region: {default: eu}}}]
paths:
  /nodes/{node-id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    patch:
      parameters: [{name: fields, in: query, explode: false, schema: {type: array, items: {type: string}}}]
      requestBody:
        content: {application/merge-patch+json: {schema: {$ref: "#/components/schemas/Node"}}}
    get: {parameters: [{$ref: "other.yaml#/x"}]}
    delete: {parameters: 5}
components:
  parameters:
    id: {name: node-id, in: path, required: true, schema: {type: integer, minimum: 1}}
  schemas:
    Node:
      allOf:
        - {properties: {id: {type: integer, readOnly: true}, parent: {$ref: "#/components/schemas/Node"}}}
        - {required: [label], properties: {label: {type: string, nullable: true}}}
"""


def test_a_version_3_0_document_with_references_and_cycles(tmp_path):
    (tmp_path / "tree.yaml").write_text(OLDER)
    imported = Imported("--openapi", tmp_path / "tree.yaml")
    tool = imported.spec("Tool/patch-nodes-node-id")
    assert imported.spec("Source/tree")["baseUrl"] == "https://eu.example.com/v1/"
    assert (tool["path"], tool["pathParams"][0]["minValue"]) == ("nodes/{{.node_id}}", 1)
    assert tool["headers"] == {"Content-Type": "application/merge-patch+json"}
    assert tool["queryParams"][0]["description"] == "fields Separate values with commas."
    assert [(each["name"], each["type"], each.get("required", True)) for each in tool["bodyParams"]] == [
        ("parent", "map", False),
        ("label", "string", True),
    ]
    assert "skipped GET /nodes/{node-id}: it refers to another file" in imported.warnings
    assert "skipped DELETE /nodes/{node-id}: its description does not follow OpenAPI" in imported.warnings


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("swagger: '2.0'", "convert Swagger 2.0"),
        ("openapi: 3.1.0\nservers: [{url: /v1}]", "give one with --base-url"),
        ("openapi: 3.1.0\nservers: [{url: 'https://example.com'}]", "has no operation"),
    ],
)
def test_an_unusable_document_says_why(tmp_path, text, words):
    (tmp_path / "api.yaml").write_text(text)
    done = run_command("toolbox-operator", "import", "--openapi", tmp_path / "api.yaml")
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr


ELSEWHERE = """
openapi: 3.1.0
servers: [{url: "https://api.example.com"}]
paths:
  /files:
    post: {servers: [{url: "https://uploads.example.com"}]}
    put:
      servers: [{url: "https://api.example.com"}]
      parameters:
        - {name: Content-Length, in: header, required: true, schema: {type: integer}}
        - {name: where, in: query, schema: {anyOf: [{type: string}, {type: object}]}}
"""


def test_a_base_url_replaces_only_the_first_server_and_no_input_is_sent_in_another_form(tmp_path):
    (tmp_path / "api.yaml").write_text(ELSEWHERE)
    imported = Imported("--openapi", tmp_path / "api.yaml", "--base-url", "https://staging.example.com")
    assert "skipped POST /files: it has a server of its own" in imported.warnings
    assert "takes the object where" in imported.warnings
    assert not imported.spec("Tool/put-files").keys() & {"headerParams", "queryParams"}


def test_an_empty_path_value_is_refused_since_it_would_name_the_collection(server):
    assert "excluded" in server.error("renameGuest", name="", body={"name": "a"})
