"""What is said at load about HTTP sources and tools."""

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter
from tests.support.http_api import api_source, api_tool

SOURCE = api_source("https://api.test/v1/")
VALUE = [parameter("v")]


@pytest.mark.parametrize(
    ("fields", "severity", "message"),
    [
        ({"baseUrl": "ftp://api.test"}, "error", "must be an http or https address"),
        ({"baseUrl": "https://user:hush@api.test:port"}, "error", "must be an http or https address"),
        ({"allowedIpRanges": ["10.0.0.0/99"]}, "error", "must be an IP address or a range"),
        ({"headers": {"X-Key": "hush\nX-Admin: 1"}}, "error", "cannot hold a line break"),
        ({"readOnly": True}, "error", "cannot enforce readOnly"),
        ({"baseUrl": "http://10.0.0.1"}, "warning", "set allowPrivateNetworks"),
        ({"disableSslVerification": True}, "warning", "can read and change requests"),
    ],
)
def test_a_faulty_source_is_reported_without_its_secrets(fields, severity, message):
    [problem] = problems_in(SOURCE | fields)
    assert problem.severity == severity
    assert message in problem.message
    assert "hush" not in problem.message


def test_a_source_object_cannot_open_its_pods_loopback():
    [problem] = problems_in(api_source("http://localhost:9090", allowPrivateNetworks=True), confined=True)
    assert (problem.severity, problem.path) == ("error", ("baseUrl",))


@pytest.mark.parametrize(
    ("fields", "severity", "message"),
    [
        ({"path": "https://other.test/v1/x"}, "error", "cannot name a host"),
        ({"path": "/x"}, "error", "not under the path of the source's baseUrl"),
        ({"path": "a/%2e%2e/b"}, "error", "cannot hold a .. segment"),
        ({"path": "{{.v"}, "error", "never closed"),
        ({"headerParams": [parameter("host")]}, "error", "cannot choose the Host"),
        ({"headerParams": [parameter("content-length")]}, "error", "sets this header itself"),
        ({"headers": {"a b": "c"}}, "error", "not a valid header name"),
        ({"requestBody": "a", "bodyFormat": "json"}, "error", "not both"),
        ({"path": "/x/{{.v}}", "pathParams": VALUE}, "warning", "not under the path"),
        ({"path": "{{.v}}", "queryParams": VALUE}, "error", "{{.v}} has no value here"),
        ({"requestBody": "{{json .w}}", "bodyParams": VALUE}, "error", "declare it, or use one of: v"),
        ({"bodyParams": VALUE}, "error", "never sent"),
        ({"requestBody": "{}", "bodyParams": VALUE}, "error", "use {{.v}} in requestBody"),
        ({"pathParams": VALUE}, "error", "use {{.v}} in path"),
        ({"path": '{{index . "v"}}', "pathParams": [*VALUE, parameter("w")]}, "error", '"w" is never sent'),
        (
            {"method": "PUT", "requestBody": "{{json .v}}", "bodyParams": [parameter("v", required=False)]},
            "warning",
            "{{if ne .v nil}}",
        ),
    ],
)
def test_a_faulty_tool_is_reported(fields, severity, message):
    [problem] = problems_in(SOURCE, api_tool("t", "x") | fields)
    assert problem.severity == severity
    assert message in problem.message


@pytest.mark.parametrize(
    "fields",
    [
        {"requestBody": "{{json .}}", "bodyParams": VALUE},
        {
            "requestBody": "{{range .v}}{{$.w}}{{end}}",
            "bodyParams": [parameter("v", "array"), parameter("w")],
        },
        {"requestBody": "{{.w}}", "bodyParams": [*VALUE, parameter("w", valueFromParam="v")]},
        {"requestBody": "{{if ne .v nil}}{{.v}}{{end}}", "bodyParams": [parameter("v", required=False)]},
    ],
)
def test_a_parameter_may_be_sent_with_the_others_through_a_copy_or_only_when_given(fields):
    assert problems_in(SOURCE, api_tool("t", "x", "PUT") | fields) == []
