"""An empty or absent value never widens a request, and never blanks a stored field."""

import json
from urllib.parse import urlsplit

import pytest

from tests.support.definitions import parameter
from toolbox_mcp.plugin import ArgumentError
from toolbox_mcp.sources.http.config import HttpToolConfig
from toolbox_mcp.sources.http.requests import RequestPlan
from toolbox_mcp.templates import Template

TEXT, LIST = [parameter("v")], [parameter("v", "array")]
OPTIONAL, OPTIONAL_LIST = [parameter("v", required=False)], [parameter("v", "array", required=False)]
CLAIM = [parameter("v", required=False, authServices=[{"name": "corp", "field": "tenant"}])]


def request(value, method="GET", path="t", **fields):
    identity = {"name": "t", "type": "http", "source": "api", "description": "A request."}
    tool = HttpToolConfig.model_validate({**identity, "method": method, "path": path, **fields})
    body = Template(tool.request_body) if tool.request_body else None
    return RequestPlan(tool, urlsplit("https://api.test/"), Template(path), body, (), {}).request(
        {"v": value}
    )


@pytest.mark.parametrize(
    ("value", "tool"),
    [
        ("", {"method": "DELETE", "path": "t/{{.v}}", "pathParams": TEXT}),
        ("", {"method": "DELETE", "path": "t/{{.v}}", "pathParams": [parameter("v", default="")]}),
        ("", {"method": "DELETE", "path": "t{{if .v}}/{{.v}}{{end}}", "pathParams": TEXT}),
        ("", {"path": "t/{{pathEscape .v}}.json", "pathParams": TEXT}),
        (None, {"path": "t/{{pathEscape .v}}", "pathParams": OPTIONAL}),
        ([], {"path": "t{{range .v}}/{{.}}{{end}}", "pathParams": LIST}),
        (["a", ""], {"path": "t{{range .v}}/{{.}}{{end}}", "pathParams": LIST}),
        ([], {"queryParams": LIST}),
        ([""], {"queryParams": LIST}),
        ("", {"method": "PATCH", "queryParams": TEXT}),
        ("", {"method": "DELETE", "queryParams": OPTIONAL}),
        ("", {"method": "DELETE", "path": "t?owner={{.v}}", "pathParams": OPTIONAL}),
        ("", {"queryParams": [parameter("v", secure=True)]}),
        ("", {"headerParams": [parameter("v", default="acme")]}),
        ([], {"method": "DELETE", "queryParams": OPTIONAL_LIST}),
        ([], {"method": "PATCH", "bodyFormat": "form", "bodyParams": OPTIONAL_LIST}),
        ("", {"headerParams": TEXT}),
        ([], {"headerParams": LIST}),
        ("", {"headerParams": CLAIM}),
        (" ", {"queryParams": CLAIM}),
        ("", {"method": "POST", "bodyFormat": "json", "bodyParams": CLAIM}),
    ],
)
def test_an_empty_value_that_would_widen_the_request_is_refused(value, tool):
    with pytest.raises(ArgumentError, match="empty"):
        request(value, **tool)


@pytest.mark.parametrize(
    ("value", "tool", "target"),
    [
        ("", {"path": "t/{{.v}}", "pathParams": [parameter("v", default="")]}, "t/"),
        ("", {"path": "t?q={{.v}}", "pathParams": TEXT}, "t?q="),
        ("", {"queryParams": TEXT}, "t?v="),
        ([], {"queryParams": OPTIONAL_LIST}, "t"),
        ("", {"method": "PUT", "queryParams": OPTIONAL}, "t?v="),
        (0, {"method": "DELETE", "path": "t/{{.v}}", "pathParams": [parameter("v", "integer")]}, "t/0"),
    ],
)
def test_an_empty_value_that_means_what_it_says_is_sent(value, tool, target):
    assert str(request(value, **tool).url) == f"https://api.test/{target}"


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
@pytest.mark.parametrize(
    "body", ['{"v": "{{.v}}"}', '{"v": {{.v}}}', '{"v": {{json .v}}}', "<v>{{html .v}}</v>", "{{.v | print}}"]
)
def test_a_write_does_not_print_an_absent_value(method, body):
    with pytest.raises(ArgumentError, match='leaves out parameter "v"'):
        request(None, method, requestBody=body, bodyParams=OPTIONAL)


def test_a_write_does_not_print_an_absent_value_in_its_query():
    with pytest.raises(ArgumentError, match='leaves out parameter "v"'):
        request(None, "DELETE", "t?owner={{queryEscape .v}}", pathParams=OPTIONAL)


@pytest.mark.parametrize(
    ("value", "body", "sent"),
    [
        (None, '{ {{if ne .v nil}}"v": {{json .v}}{{end}} }', b"{  }"),
        ("", '{ {{if ne .v nil}}"v": {{json .v}}{{end}} }', b'{ "v": "" }'),
        (None, '{"v": {{json (or .v "none")}}}', b'{"v": "none"}'),
        (None, "{{json .}}", b"{}"),
    ],
)
def test_a_write_can_say_what_to_do_without_a_value(value, body, sent):
    assert request(value, "PATCH", requestBody=body, bodyParams=OPTIONAL).body == sent


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ('{"v": {{json .v}}}', {}),
        ('{\n "v" : {{json .v}} ,\n "a": 1}', {"a": 1}),
        ('{"a": null, "v": {{.v | json}}, "b": {{json 2}}}', {"a": None, "b": 2}),
        ('{"a": {"v": {{json .v}}, "w": {{json .v}}}, "v": {{json .v}}, "b": 2}', {"a": {}, "b": 2}),
    ],
)
def test_a_post_leaves_out_the_json_member_of_an_absent_value(body, sent):
    assert json.loads(request(None, "POST", requestBody=body, bodyParams=OPTIONAL).body) == sent


@pytest.mark.parametrize("body", ['["{{.v}}"]', "[{{json .v}}]", '{"v": "{{json .v}}"}', "v={{json .v}}"])
def test_a_post_prints_an_absent_value_nowhere_else(body):
    with pytest.raises(ArgumentError, match='leaves out parameter "v"'):
        request(None, "POST", requestBody=body, bodyParams=OPTIONAL)


def test_a_post_that_is_marked_read_only_is_no_write():
    search = {"requestBody": '["{{.v}}"]', "bodyParams": OPTIONAL, "annotations": {"readOnlyHint": True}}
    assert request(None, "POST", **search).body == b'[""]'
