import pytest

from toolbox_mcp.catalog.load.yaml import parse_yaml
from toolbox_mcp.catalog.problems import InvalidDefinition, parse
from toolbox_mcp.plugin import Content, Rows
from toolbox_mcp.plugin.tools import Expectation
from toolbox_mcp.tool_tests.expectations import Answer, compare


def mismatch(expect, result):
    return compare(parse(Expectation, parse_yaml(expect)[0].value), Answer.of(result))


@pytest.mark.parametrize(
    ("typed", "returned", "equal"),
    [
        ("9007199254740993", "9007199254740993", True),
        ("9007199254740993", "9007199254740992", False),
        ("0.1", "0.1", True),
        ("0.1", "0.10000000000000001", False),
        ("1.50", "1.5", True),
        ("2", "2.0", True),
        ("19.99", '"19.99"', True),
        ("19.90", '"19.90"', True),
        ("19.99", '"19.990000000000000001"', False),
        ("12345678901234567890.123456789", '"12345678901234567890.123456789"', True),
        ("12345678901234567890.123456789", "12345678901234567890.123456788", False),
        ("1", '"1"', False),
        ('"1"', "1", False),
        ("0123", "123", False),
        ("true", "1", False),
        ("1", "true", False),
        ("null", "null", True),
        ("null", '""', False),
        ("2026-01-02", '"2026-01-02"', True),
        ("[1, {a: 2}]", '[1,{"a":2}]', True),
        ("{a: 1}", '{"a":1,"b":2}', False),
    ],
)
@pytest.mark.parametrize("field", ["rows", "contains"])
def test_values_are_compared_exactly(field, typed, returned, equal):
    found = mismatch(f"{field}: [{{v: {typed}}}]", Rows([b'{"v":%b}' % returned.encode()]))
    assert (found is None) == equal


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ("{rows: [{b: 2, a: 1}, {a: 3, b: 4}], rowCount: 2}", None),
        ("contains: [{a: 3}, {b: 2}]", None),
        ("rows: [{a: 3, b: 4}, {a: 1, b: 2}]", "row 1 differs"),
        ("rows: [{a: 1, b: 2}, {a: 3}]", "row 2 differs"),
        ("rows: []", "the number of rows is 2, not 0"),
        ("contains: [{a: 1, b: 4}]", "these rows are not among those returned"),
        ("contains: [{c: null}]", "these rows are not among those returned"),
        ("rowCount: 0", "rowCount is 2, not 0"),
        ("rowsAffected: 2", "the call returns rows, and so reports no rowsAffected; expect rowCount"),
        ("error: denied", "the call should have failed"),
    ],
)
def test_each_expectation_says_how_it_fails(expect, message):
    found = mismatch(expect, Rows([b'{"a":1,"b":2}', b'{"a":3,"b":4}']))
    assert (found and found.message) == message


def test_a_cut_result_cannot_show_all_rows():
    assert "was cut" in mismatch("rowCount: 1", Rows([b"1"], truncated="the limit of 1 rows")).message


def test_content_that_is_an_error_is_one():
    refusal = Content([{"type": "text", "text": "no such key"}], is_error=True)
    assert mismatch("error: such", refusal) is None
    assert mismatch("error: other", refusal).actual == "no such key"


def test_an_error_cannot_be_expected_with_rows():
    with pytest.raises(InvalidDefinition, match="set error alone"):
        mismatch("{error: denied, rowCount: 0}", Rows([]))
