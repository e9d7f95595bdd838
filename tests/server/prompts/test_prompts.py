"""Prompts whose messages are templates."""

from tests.support.catalogs import problems_in
from tests.support.reference import Reference

PROMPT = {
    "kind": "prompt",
    "name": "plan trip",
    "description": "Plans a trip.",
    "arguments": [
        {"name": "city", "description": "Where."},
        {"name": "nights", "type": "integer", "description": "How long.", "default": 2},
    ],
    "messages": [{"content": "{{.nights}} nights in {{.city}}"}, {"role": "assistant", "content": "Gladly."}],
}


def messages(server, **arguments):
    return server.rpc("prompts/get", {"name": "plan trip", "arguments": arguments})["result"]["messages"]


def test_a_prompt_renders_as_in_toolbox_and_also_reads_a_number_from_a_string(serve, tmp_path):
    server = serve([PROMPT])
    with Reference(tmp_path, [PROMPT]) as toolbox:
        assert messages(server, city="<Oslo> {{.nights}}") == messages(toolbox, city="<Oslo> {{.nights}}")
    assert messages(server, city="Oslo", nights="4")[0]["content"]["text"] == "4 nights in Oslo"


def test_a_bad_message_or_an_undeclared_name_is_an_error():
    [error] = problems_in(PROMPT | {"messages": [{"content": "Hello"}, {"content": "{{city}}"}]})
    assert (error.severity, error.path) == ("error", ("messages", 1, "content"))
    [undeclared] = problems_in(PROMPT | {"messages": [{"content": "{{.town}}"}]})
    assert undeclared.severity == "error"
    assert "city, nights" in undeclared.message
