"""The template language: what stays text, what is refused, and its limits."""

import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.plugin import ToolError
from toolbox_mcp.templates import RenderError, Template, TemplateError, to_text
from toolbox_mcp.templates.functions import FUNCTIONS

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=5,
)
operands = st.sampled_from(
    [".", ".x", ".y", ".x.z", "$", "0", "2", "-1.5", '"a"', '"%5.2v %d"', "nil", "true"]
)
calls = st.recursive(
    operands,
    lambda inner: st.builds(
        lambda name, arguments: f"({name} {' '.join(arguments)})",
        st.sampled_from(sorted(FUNCTIONS)),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=5,
)
fragments = st.sampled_from(
    [
        *(
            "{{",
            "}}",
            "{{- ",
            " -}}",
            "{",
            "}",
            "(",
            ")",
            "|",
            ",",
            ":=",
            "=",
            " ",
            "'",
            '"',
            "`",
            "\\",
            "/*",
            "*/",
        ),
        *("if ", "else", "end", "range ", "with ", "break", "$v", "{{end}}", "{{else}}", "0x", "1e999", "\n"),
    ]
)


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1",
        '{"a": {"b": 1}}',
        "SELECT '{{1,2},{3,4}}'::int[]",
        "SELECT '{{{1},{2}},{{3},{4}}}'",
        """SELECT '{{"a b", "}}"}, {NULL, c}}'""",
        "SELECT '{{-1.5,.5}}', '{{1}}', '{{}}', '[1:1][1:2]={{a,b}}'",
    ],
)
def test_plain_text_and_sql_array_literals_are_constant(text):
    template = Template(text)
    assert (template.is_constant, template.fields, template.render({})) == (True, set(), text)


def test_actions_beside_an_array_literal_still_run():
    text = "'{{.x}}' '{{1,2}}' {{/* a, b */}}{{range $i, $e := .xs}}{{printf \"%d,\" $i}}{{end}}"
    assert Template(text).render({"x": "a", "xs": [7, 8]}) == "'a' '{{1,2}}' 0,1,"


def test_fields_are_the_names_read_from_the_top_level():
    text = '{{.a.x}}{{range .b}}{{.y}}{{$.c}}{{else}}{{.d}}{{end}}{{with .e}}{{.z}}{{end}}{{index . "f-g"}}'
    assert Template(text).fields == {"a", "b", "c", "d", "e", "f-g"}


def test_parts_keep_values_apart_from_the_authors_text():
    *texts, output = Template('a{{"b"}}{{.x}}').parts({"x": [1]})
    assert texts == ["a", "b"]
    assert (output.value, output.text, output.name, output.absent) == ([1], "[1]", "x", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\n{{.x", "line 2: {{ is never closed"),
        ("'{{name}}'", "a parameter is written .name"),
        ("{{.check-in}}", 'write {{index . "a-b"}}'),
        ("{{if .x}}a", "if has no {{end}}"),
        ("{{end}}", "has no if, range or with"),
        ("{{}}", "a value is missing"),
        ("{{.x .y}}", "only a function takes arguments"),
        ("{{len}}", "len cannot take 0 arguments"),
        ("{{if .x}}{{$v := 1}}{{end}}{{$v}}", "$v is not defined"),
        ("{{break}}", "outside a range"),
        ('{{template "t"}}', "not supported"),
        (r'{{"\q"}}', "not a valid string"),
        ("{{(.x}}", "( is never closed"),
        ("{{if .x}}" * 5000, "nested more than 32 deep"),
        ("{{" + "(" * 5000, "never closed"),
        ("{{" + "(" * 5000 + "}}", "nested more than 32 deep"),
        ("{{.x" + " | not" * 5000 + "}}", "nested more than 32 deep"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_template_says_what_is_wrong(text, message):
    with pytest.raises(TemplateError, match=re.escape(message)):
        Template(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{range 5000}}{{$.long}}{{end}}", "passes the limit of 4194304"),
        ("{{$v := .long}}{{range 40}}{{$v = print $v $v}}{{end}}", "passes the limit of 4194304"),
        ("{{range 100000}}{{range 100000}}{{end}}{{end}}", "more than 200000 steps"),
        ("{{range 90000}}{{$v := json $.long}}{{end}}", "more than 200000 steps"),
        ('{{printf "%d" .long}}', "does not suit its value"),
        ("{{.long.name}}", "type string has no field name"),
        ("{{eq .long 1}}", "cannot be compared"),
        ("{{index .long 5000}}", "out of range"),
    ],
)
def test_a_failed_render_is_a_tool_error_that_shows_no_value(text, message):
    with pytest.raises(ToolError, match=message) as failure:
        Template(text).render({"long": "hush" * 250})
    assert "hush" not in str(failure.value)


@seeded
@given(st.lists(fragments | operands | st.text(max_size=2), max_size=12).map("".join), json_values)
def test_any_text_either_renders_or_raises_a_template_error(text, value):
    with contextlib.suppress(TemplateError):
        assert isinstance(Template("{{" + text + "}}").render({"x": value}), str)


@seeded
@given(calls, json_values, json_values)
def test_any_function_on_any_values_either_renders_or_raises_a_template_error(call, x, y):
    try:
        template = Template(f"{{{{range {call}}}}}{{{{.}}}}{{{{end}}}}{{{{{call}}}}}")
    except TemplateError as error:
        assert "cannot take" in str(error)
        return
    with contextlib.suppress(RenderError):
        assert isinstance(template.render({"x": x, "y": y}), str)


@seeded
@given(st.text() | st.lists(fragments | operands).map("".join))
def test_a_string_is_printed_as_it_is_and_never_run(value):
    assert Template("<{{.x}}>").render({"x": value}) == f"<{value}>"


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_printed_float_reads_back_exactly(number):
    assert float(to_text(number)) == number
