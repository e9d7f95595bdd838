"""An imported tool sends the request that the document describes, or is skipped with a reason."""

import json
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from tests.support.http_api import http_api
from tests.support.importing import Imported
from tests.support.openapi_requests import Judge, Values, arguments_for, tools_that_the_sdk_loads

PATH = Path(__file__).with_name("awkward_api.yaml")
DOCUMENT = yaml.safe_load(PATH.read_text())


@pytest.fixture(scope="module")
def api():
    with http_api() as server:
        yield server


@pytest.fixture(scope="module")
def imported(api):
    imported = Imported("--openapi", PATH, "--name", "api")
    imported.text = imported.text.replace("https://api.example.com", api.url)
    return imported


@pytest.fixture(scope="module")
def server(imported, serve_module, tmp_path_factory):
    return imported.preview(serve_module, tmp_path_factory.mktemp("preview"))


def sent(server, api, tool, /, **arguments):
    server.rows(tool, **arguments)
    return api.requests[-1]


def test_only_what_cannot_be_sent_draws_a_warning(imported):
    skipped = [line.split(":")[1] for line in imported.warnings.splitlines()]
    assert sorted(skipped) == [" skipped GET /payments", " skipped PUT /payments"]


def test_names_are_short_distinct_and_load_in_googles_sdk(server):
    names = list(server.tools())
    assert (len(names), max(map(len, names))) == (8, 40)
    assert tools_that_the_sdk_loads(server.url, "api") == 8


def test_a_safe_name_is_sent_under_the_apis_own(server, api):
    arguments = {"page_size": True, "page_size_2": 5, "Sent_before": "a", "from_": ["b", "c"], "X_Trace": "7"}
    request = sent(server, api, "list", **arguments, f={"eq": "x"})
    assert unquote(request["target"]) == "/messages?Sent<=a&f[eq]=x&from=b&from=c&page[size]=5&page_size=true"
    assert (request["headers"]["x-trace"], request["body"]) == ("7", "")


def test_a_deep_object_in_a_form_keeps_its_order_and_refuses_what_it_cannot_say(server, api):
    request = sent(server, api, "send", to=["a", "b"], meta={"a": "1", "b": [{"c": 2}]}, class_="x")
    assert unquote(request["body"]) == "to=a&to=b&meta[a]=1&meta[b][0][c]=2&class=x"
    target = unquote(sent(server, api, "list", f={"in": list(range(11))})["target"])
    assert target.endswith("f[in][9]=9&f[in][10]=10")
    assert "square bracket" in server.error("send", meta={"a][admin": "1"})
    assert "cannot say" in server.error("send", meta={"a": []})


@pytest.mark.parametrize(
    ("arguments", "body"),
    [
        ({"due": None, "title": None}, {"due": None}),
        ({"title": "t"}, {"title": "t"}),
        ({"value": {"a": [1]}, "tags": ["x"]}, {"value": {"a": [1]}, "tags": ["x"]}),
        ({"value": "10", "tags": "[1]"}, {"value": "10", "tags": "[1]"}),
        ({"value": False}, {"value": False}),
    ],
)
def test_a_null_is_sent_only_where_the_field_is_nullable_and_any_value_as_it_is(server, api, arguments, body):
    assert json.loads(sent(server, api, "edit", in_=1, **arguments)["body"]) == body


def test_a_nullable_parameter_says_what_null_does(server):
    properties = server.tools()["edit"]["inputSchema"]["properties"]
    assert [name for name, each in properties.items() if "clear" in each["description"]] == ["due"]


def test_every_field_of_every_choice_can_be_sent(server, api):
    assert json.loads(sent(server, api, "pay", amount=1, iban="x")["body"]) == {"amount": 1, "iban": "x"}


def test_the_media_type_fits_the_body(server, api):
    headers = sent(server, api, "merge", body={"a": 1})["headers"]
    assert headers["content-type"] == "application/merge-patch+json"


def test_an_independent_validator_accepts_each_request_made_from_generated_values(server, api, imported):
    values, judge = Values(DOCUMENT, seed=1), Judge(DOCUMENT, api.url)
    tools = [each for each in imported.objects.values() if each["kind"] == "Tool"]
    for tool in tools * 20:
        arguments = arguments_for(values, tool["spec"])
        request = sent(server, api, tool["spec"].get("name", tool["metadata"]["name"]), **arguments)
        assert list(judge.read(request).errors) == [], (arguments, request)
    wrong = sent(server, api, "pay", amount=1, iban="x") | {"body": '{"amount": 1}'}
    assert judge.read(wrong).errors


def test_a_list_in_a_path_is_sent_with_commas_and_cannot_be_empty(api, serve, tmp_path):
    ids = {
        "name": "ids",
        "in": "path",
        "required": True,
        "schema": {"type": "array", "items": {"type": "string"}},
    }
    paths = {"/users/{ids}": {"get": {"operationId": "users", "parameters": [ids]}}}
    (tmp_path / "api.json").write_text(json.dumps(DOCUMENT | {"paths": paths}))
    imported = Imported("--openapi", tmp_path / "api.json", "--name", "api")
    imported.text = imported.text.replace("https://api.example.com", api.url)
    (folder := tmp_path / "preview").mkdir()
    server = imported.preview(serve, folder)
    assert sent(server, api, "users", ids=["a", "b,c", "d/e"])["target"] == "/users/a,b%2Cc,d%2Fe"
    assert "cannot be empty" in server.error("users", ids=[])
