"""Whatever a caller sends, it stays one value in the request."""

import json
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.sources.http.escaping import join_body, join_url
from toolbox_mcp.templates import Template

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
texts = st.text() | st.text("\"\\'&=?#/%+ {}[],:<>a1\n")


def parts(text, value):
    return Template(text).parts({"v": value})


@seeded
@given(texts.filter(str.strip))
def test_a_value_is_one_path_segment_and_one_query_value(value):
    text = "/a/{{.v}}/{{pathEscape .v}}?q={{.v}}&r={{queryEscape .v}}"
    url = urlsplit(join_url(parts(text, value)))
    assert list(map(unquote, url.path.split("/"))) == ["", "a", value, value]
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", value), ("r", value)]


def test_the_wrong_escape_function_still_adds_no_query_key():
    assert join_url(parts("?q={{pathEscape .v}}", "a&admin=1")) == "?q=a%26admin%3D1"


@seeded
@given(texts)
def test_a_value_is_one_json_value(value):
    text = r'{"quoted": "\"\"{{.v}}\\", "encoded": {{json .v}}}'
    body = json.loads(join_body(parts(text, value), None))
    assert body == {"quoted": f'""{value}\\', "encoded": value}


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        (None, "null"),
        (1e6, "1000000"),
        (2**64 + 1, "18446744073709551617"),
        (["a", True], '["a",true]'),
        ('{"k": 1.50}', '{"k":1.50}'),
        ("null", "null"),
        ("1984", "1984"),
    ],
)
def test_outside_quotes_a_value_is_written_as_json(value, sent):
    assert join_body(parts("[{{.v}}]", value), "application/json") == f"[{sent}]"


@seeded
@given(texts)
def test_a_value_is_one_form_field(value):
    body = join_body(parts("a={{.v}}&b=1", value), "application/x-www-form-urlencoded; charset=utf-8")
    assert parse_qsl(body, keep_blank_values=True) == [("a", value), ("b", "1")]


def test_a_value_is_text_in_xml():
    value = "</q><admin a=\"1\" b='2'/>&"
    element = ElementTree.fromstring(join_body(parts('<q a="{{.v}}">{{html .v}}</q>', value), "text/xml"))
    assert (element.text, element.attrib, list(element)) == (value, {"a": value}, [])


def test_other_bodies_are_sent_as_they_are():
    assert join_body(parts("Dear {{.v}}", '"a" & <b>'), None) == 'Dear "a" & <b>'


def test_a_value_after_a_backslash_is_refused_since_it_could_close_the_string():
    with pytest.raises(ToolError, match="follows a backslash"):
        join_body(parts(r'{"a": "\{{.v}}"}', '"'), None)


@pytest.mark.parametrize("value", ["hello", "", '1, "admin": true'])
def test_outside_quotes_text_that_is_not_json_is_refused_with_the_edit(value):
    with pytest.raises(ToolError, match=r"must say \{\{json \.v\}\}"):
        join_body(parts('{"title": {{.v}}}', value), None)


def test_a_value_cannot_close_a_string_within_a_json_string():
    text = r'{"query": "{ user(name: \"{{.v}}\") { id } }"}'
    assert json.loads(join_body(parts(text, "Ann"), None)) == {"query": '{ user(name: "Ann") { id } }'}
    with pytest.raises(ToolError, match="cannot hold a quote"):
        join_body(parts(text, 'a", admin: "1'), None)


def test_a_value_is_one_graphql_string():
    assert (
        join_body(parts('{ user(name: "{{.v}}") }', 'a"'), "application/graphql") == r'{ user(name: "a\"") }'
    )


def test_a_body_that_opens_as_xml_is_escaped_without_a_content_type():
    assert join_body(parts("<q>{{.v}}</q>", "<b>"), None) == "<q>&lt;b&gt;</q>"


def test_a_value_cannot_start_another_part_of_a_multipart_body():
    text, content_type = "--cut\r\n\r\n{{.v}}\r\n--cut--", 'multipart/form-data; boundary="cut"'
    assert "a -- b" in join_body(parts(text, "a -- b"), content_type)
    with pytest.raises(ToolError, match="boundary"):
        join_body(parts(text, "a\r\n--cut\r\n"), content_type)
