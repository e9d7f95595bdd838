"""Arguments and columns keep their exact values, over the binary protocol and the text one."""

import base64
import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.definitions import mysql_tool, parameter
from tests.support.sql_tools import text_of, value, with_execute_sql

COLUMNS = [
    ("TINYINT", "-128", "-128"),
    ("BOOLEAN", "TRUE", "1"),
    ("MEDIUMINT", "-8388608", "-8388608"),
    ("INT(5) ZEROFILL", "42", "42"),
    ("BIGINT", "-9223372036854775808", "-9223372036854775808"),
    ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
    ("DECIMAL(40, 2)", "12345678901234567890123.50", '"12345678901234567890123.50"'),
    ("FLOAT", "0.1", "0.1"),
    ("FLOAT", "NULL", "null"),
    ("DOUBLE", "1.7976931348623157e308", "1.7976931348623157e308"),
    ("BIT(10)", "b'1000000001'", "513"),
    ("YEAR", "2155", "2155"),
    ("DATE", "'9999-12-31'", '"9999-12-31"'),
    ("DATE", "'0000-00-00'", '"0000-00-00"'),
    ("DATE", "'2024-00-00'", '"2024-00-00"'),
    ("DATETIME", "'2024-02-29'", '"2024-02-29T00:00:00"'),
    ("DATETIME(6)", "'1000-01-01 23:59:50.00012'", '"1000-01-01T23:59:50.00012"'),
    ("TIME", "'-838:59:59'", '"-838:59:59"'),
    ("TIME(1)", "'-00:00:00.5'", '"-00:00:00.5"'),
    ("TIME", "0", '"00:00:00"'),
    ("VARCHAR(9)", "'a😀\"\\\\'", '"a😀\\"\\\\"'),
    ("TEXT CHARACTER SET latin1", "'é'", '"é"'),
    ("TEXT COLLATE utf8mb4_bin", "'[1]'", '"[1]"'),
    ("VARBINARY(9)", "x'00ff'", '"AP8="'),
    ("BLOB", "''", '""'),
    ("ENUM('a', 'b')", "'b'", '"b"'),
    ("SET('a', 'b')", "'b,a'", '"a,b"'),
    ("POINT", "POINT(0, 0)", '"AAAAAAEBAAAAAAAAAAAAAAAAAAAAAAAAAA=="'),
]
ROUND_TRIPS = {
    "integer": ("integer", "?", st.integers(-(2**63), 2**64 - 1)),
    "double": ("float", "CAST(? AS DOUBLE)", st.floats(allow_nan=False, allow_infinity=False)),
    "string": ("string", "?", st.text()),
    "decimal": (
        "string",
        "CAST(? AS DECIMAL(40, 9))",
        st.decimals(1, 10**15, places=9).map("{:f}".format),
    ),
    "datetime": (
        "string",
        "CAST(? AS DATETIME(6))",
        st.datetimes().map(lambda at: at.isoformat().rstrip("0") if at.microsecond else at.isoformat()),
    ),
    "bytes": ("string", "FROM_BASE64(?)", st.binary().map(lambda data: base64.b64encode(data).decode())),
}
seeded = settings(derandomize=True, deadline=None, max_examples=40)


@pytest.fixture(scope="module")
def server(mysql, serve_module):
    columns = ", ".join(f"c{at} {kind}" for at, (kind, _, _) in enumerate(COLUMNS))
    literals = ", ".join(literal for _, literal, _ in COLUMNS)
    database = mysql.create_database(
        f"SET sql_mode = ''; CREATE TABLE kinds ({columns}); INSERT INTO kinds VALUES ({literals});"
        "CREATE TABLE bits (flag BIT(1), byte BIT(8), word BIT(16)); INSERT INTO bits VALUES (1, 49, 12594);"
        """CREATE TABLE ids (id BIGINT, day DATE, doc JSON); INSERT INTO ids VALUES
           (9007199254740992, NULL, NULL), (9007199254740993, '2024-02-29', '{"n": 9007199254740993}')"""
    )
    days = [parameter("id", "integer"), parameter("day")]
    return serve_module(
        [
            *with_execute_sql(mysql.source(database)),
            *with_execute_sql(mysql.source(database, "several", queryParams={"multiStatements": True})),
            *(
                mysql_tool(name, f"SELECT {sql} AS v", parameter("v", kind, required=False))
                for name, (kind, sql, _) in ROUND_TRIPS.items()
            ),
            mysql_tool("single", "SELECT CAST(? AS FLOAT) AS v", parameter("v", "float")),
            mysql_tool("flag", "SELECT ? IS TRUE", parameter("v", "boolean")),
            mysql_tool("length", "SELECT JSON_LENGTH(?)", parameter("v", "array", of="integer")),
            mysql_tool("member", "SELECT JSON_UNQUOTE(JSON_EXTRACT(?, '$.a'))", parameter("v", "map")),
            mysql_tool("doc", "SELECT doc FROM ids WHERE id = ? AND day = ?", *days),
            {"kind": "settings", "screening": [{"maskColumns": ["secret"]}]},
        ],
        env={"TZ": "Asia/Tokyo"},
    )


@pytest.mark.parametrize(("tool", "before"), [("db", ""), ("several", "DO 1; ")])
@pytest.mark.parametrize("at", range(len(COLUMNS)), ids=[kind for kind, _, _ in COLUMNS])
def test_every_column_type_is_exact(server, tool, before, at):
    assert text_of(server, tool, sql=f"{before}SELECT c{at} AS v FROM kinds") == f'{{"v":{COLUMNS[at][2]}}}'


@pytest.mark.parametrize("name", ROUND_TRIPS)
@seeded
@given(data=st.data())
def test_an_argument_comes_back_unchanged(server, name, data):
    sent = data.draw(ROUND_TRIPS[name][2])
    assert server.rows(name, v=sent) == [{"v": sent}]


@seeded
@given(st.floats(width=32, allow_nan=False, allow_infinity=False).filter(bool))
def test_a_float_keeps_all_of_its_bits(server, sent):
    [row] = server.rows("single", v=sent)
    assert struct.pack("f", row["v"]) == struct.pack("f", sent)


def test_a_large_integer_finds_its_row_and_stays_exact_inside_json(server, mysql):
    document = value(server, "doc", id=9007199254740993, day="2024-02-29")
    assert (json.loads(document) if mysql.mariadb else document) == {"n": 9007199254740993}
    assert server.rows("doc", id=9007199254740992, day="2024-02-29") == []


def test_null_booleans_arrays_and_maps_bind(server):
    assert value(server, "string") is None
    assert [value(server, "flag", v=each) for each in (True, False)] == [1, 0]
    assert value(server, "length", v=[1, 2, 3]) == 3
    assert value(server, "member", v={"a": "it's"}) == "it's"


def test_text_that_is_not_unicode_is_an_error_that_says_what_to_do(server, mysql):
    sql = "SELECT CONVERT(_ucs2 x'd800' USING utf8mb4)"
    if mysql.mariadb:
        assert "HEX()" in server.error("db", sql=sql)
    else:
        row, beside = server.rows("db", sql=sql)
        assert list(row.values()) == [None]  # MySQL never sends such text.
        assert beside["warnings"]


def test_repeated_column_names_get_distinct_keys(server):
    assert text_of(server, "db", sql="SELECT 1 AS a, 2 AS a") == '{"a":1,"a_2":2}'


def test_a_mask_finds_a_repeated_column_in_any_result(server):
    rows = server.rows("several", sql="SELECT 1 AS a; SELECT 'x' AS secret, 'y' AS secret")
    assert rows == [{"a": 1}, {"secret": "[masked]", "secret_2": "[masked]"}]


@pytest.mark.parametrize(("tool", "before"), [("db", ""), ("several", "DO 1; ")])
@pytest.mark.parametrize(
    "expression", ["{0}", "MAX({0})", "IFNULL({0}, {0})", "GREATEST({0}, {0})", "(SELECT {0} FROM bits)"]
)
def test_an_expression_of_bits_is_their_number(server, tool, before, expression):
    # As bits, the last two spell the digits "1" and "12".
    columns = ", ".join(f"{expression.format(name)} AS {name}" for name in ("flag", "byte", "word"))
    assert server.rows(tool, sql=f"{before}SELECT {columns} FROM bits") == [
        {"flag": 1, "byte": 49, "word": 12594}
    ]
