"""Values come back exactly, and whatever Toolbox binds is bound."""

import base64
import json
import math
from contextlib import nullcontext
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.definitions import parameter
from tests.support.postgres import VERSION, Postgres
from tests.support.postgres_tools import source, tool, with_sql_tool
from tests.support.sql_tools import settled, value

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'so so');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN price AS numeric(6, 2);
CREATE DOMAIN scores AS int[];
CREATE TABLE things (id bigint, day date, tag uuid);
INSERT INTO things VALUES (9007199254740992, '2024-02-28', NULL), (7, '2024-02-29', NULL),
    (9007199254740993, NULL, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11');
"""

VALUES = [
    ("true", "true"),
    ("NULL::int", "null"),
    ("(-32768)::int2", "-32768"),
    ("9007199254740993::int8", "9007199254740993"),
    ("26::oid", "26"),
    ("1.50::numeric", "1.50"),
    (
        "123456789012345678901234567890.000000000000000001",
        "123456789012345678901234567890.000000000000000001",
    ),
    ("'NaN'::numeric", '"NaN"'),
    ("'Infinity'::numeric", '"Infinity"'),
    ("0.1::float4", "0.1"),
    ("0.1::float8 + 0.2", "0.30000000000000004"),
    ("1e300::float8", "1e+300"),
    ("'NaN'::float8", '"NaN"'),
    ("'-Infinity'::float8", '"-Infinity"'),
    ("12.5::money", '"$12.50"'),
    ("''", '""'),
    ("'D'", '"D"'),
    ("E'a\"b\\\\c\\n é😀'", r'"a\"b\\c\n é😀"'),
    ("'123'::text", '"123"'),
    ("'a'::char(3)", '"a  "'),
    ("'r'::\"char\"", '"r"'),
    ("'\\x00ff10'::bytea", '"AP8Q"'),
    ("'2024-01-02'::date", '"2024-01-02"'),
    ("'infinity'::date", '"infinity"'),
    ("'4713-01-01 BC'::date", '"4713-01-01 BC"'),
    ("'5874897-12-31'::date", '"5874897-12-31"'),
    ("'24:00'::time", '"24:00:00"'),
    ("'03:04:05.5+05:30'::timetz", '"03:04:05.5+05:30"'),
    ("'2024-01-02 03:04:05.000001'::timestamp", '"2024-01-02T03:04:05.000001"'),
    ("'294276-12-31 23:59:59'::timestamp", '"294276-12-31T23:59:59"'),
    ("'0044-03-15 12:00 BC'::timestamp", '"0044-03-15 12:00:00 BC"'),
    ("'2024-01-02 03:04:05+02'::timestamptz", '"2024-01-02T01:04:05Z"'),
    ("'-infinity'::timestamptz", '"-infinity"'),
    ("'14 months -3 days 00:00:01.5'::interval", '"1 year 2 mons -3 days +00:00:01.5"'),
    ("'A0EEBC999C0B4EF8BB6D6BB9BD380A11'::uuid", '"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"'),
    ("""'{"n": 9007199254740993, "x": 1.10}'::jsonb""", '{"n":9007199254740993,"x":1.10}'),
    ("""E'{ "b" : 1e999,\\n "a": "x y", "b": 2}'::json""", '{"b":1e999,"a":"x y","b":2}'),
    (r"""'["\ud800"]'::json""", r'"[\"\\ud800\"]"'),
    ("'<a>1</a>'::xml", '"<a>1</a>"'),
    ("'10.0.0.1'::inet", '"10.0.0.1"'),
    ("'10.0.0.0/8'::cidr", '"10.0.0.0/8"'),
    ("'08:00:2b:01:02:03'::macaddr", '"08:00:2b:01:02:03"'),
    ("B'0101'", '"0101"'),
    ("'a:1 b'::tsvector", "\"'a':1 'b'\""),
    ("point(1, 2)", '"(1,2)"'),
    ("int4range(1, 5, '[]')", '"[1,6)"'),
    ("'empty'::numrange", '"empty"'),
    ("int4multirange(int4range(1, 2), int4range(4, 5))", '"{[1,2),[4,5)}"'),
    ("'pg_class'::regclass", '"pg_class"'),
    ("'0/16B3748'::pg_lsn", '"0/16B3748"'),
    ("pg_sleep(0)", '""'),
    ("'so so'::mood", '"so so"'),
    ("1.5::price", "1.50"),
    ("(1, 'a b')::pair", r'"(1,\"a b\")"'),
    ("ROW(1, NULL, '', 'a,\"b')", r'["1",null,"","a,\"b"]'),
    ("'{}'::int[]", "[]"),
    ("'{{1,2},{3,NULL}}'::int[]", "[[1,2],[3,null]]"),
    ("'[0:1]={7,8}'::int[]", "[7,8]"),
    ("ARRAY['a', 'b']", '["a","b"]'),
    ("ARRAY['NULL', NULL, '', 'a,\"{\\']", r'["NULL",null,"","a,\"{\\"]'),
    ("ARRAY[1.10, 'NaN']", '[1.10,"NaN"]'),
    ("ARRAY[true, false]", "[true,false]"),
    ("ARRAY['\\x01'::bytea]", '["AQ=="]'),
    ("ARRAY['2024-01-02 03:04'::timestamp]", '["2024-01-02T03:04:00"]'),
    ("""ARRAY['{"a": [1]}'::jsonb, 'null']""", '[{"a":[1]},null]'),
    ("ARRAY['sad', 'so so']::mood[]", '["sad","so so"]'),
    ("ARRAY[1.5]::price[]", "[1.50]"),
    ("ARRAY['{1,2}'::scores, '{3}'::scores]", "[[1,2],[3]]"),
    ("ARRAY[box '(1,1),(0,0)', box '(2,2),(0,0)']", '["(1,1),(0,0)","(2,2),(0,0)"]'),
]

BINDINGS = [
    ("string", "SELECT id FROM things WHERE day = $1", "2024-02-29", 7),
    ("string", "SELECT id FROM things WHERE id = $1", "7", 7),
    ("string", "SELECT id FROM things WHERE tag = $1", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", 2**53 + 1),
    ("string", "SELECT $1::numeric", "0.10", Decimal("0.10")),
    ("string", "SELECT $1::jsonb", '{"a": 1}', {"a": 1}),
    ("string", "SELECT $1::int[]", "{1,2}", [1, 2]),
    ("string", "SELECT $1::interval", "90 minutes", "01:30:00"),
    ("string", "SELECT $1", "'; DROP TABLE things; --", "'; DROP TABLE things; --"),
    ("string", "SELECT $1::date IS NULL", None, True),
    ("integer", "SELECT id FROM things WHERE id = $1", 2**53 + 1, 2**53 + 1),
    ("float", "SELECT $1::int", 2.0, 2),
    ("float", "SELECT $1::numeric", 0.1, Decimal("0.1")),
    ("boolean", "SELECT NOT $1", True, False),
    ("array", "SELECT count(*) FROM things WHERE id = ANY ($1)", ["7", "8"], 1),
    ("array", "SELECT $1::mood[]", ["so so"], ["so so"]),
    ("array", "SELECT $1::scores", ["1"], [1]),
    ("array", "SELECT $1::text[]", [], []),
    ("array", "SELECT $1::jsonb", ["a"], ["a"]),
    ("map", "SELECT $1::jsonb", {"n": 2**53 + 1, "deep": [None]}, {"n": 2**53 + 1, "deep": [None]}),
]

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)
texts = st.text(st.characters(codec="utf-8", exclude_characters="\0") | st.sampled_from('D"\\{},()'))


@pytest.fixture(scope="module")
def server(postgres, serve_module):
    database, odd = postgres.create_database(SCHEMA), postgres.create_database()
    for setting in ("DateStyle = 'SQL, DMY'", "extra_float_digits = 0", "bytea_output = escape"):
        postgres.sql(f"ALTER DATABASE {odd} SET {setting}")
    config = [
        *with_sql_tool(postgres, database),
        *with_sql_tool(postgres, odd, "odd", queryParams={"timezone": "Asia/Kolkata"}),
        *(tool(f"bind{n}", row[1], parameter("v", row[0], required=False)) for n, row in enumerate(BINDINGS)),
        *(tool(name, f"SELECT $1::{name}", parameter("v")) for name in ("numeric", "bytea", "timestamptz")),
        tool("float", "SELECT $1::float8", parameter("v", "float")),
        tool("map", "SELECT $1::jsonb", parameter("v", "map")),
        tool("boxes", "SELECT $1::box[]", parameter("v", "array")),
        tool("texts", "SELECT $1::text[]", parameter("v", "array")),
        tool(
            "rows", "SELECT v AS a, nullif(v, '') AS b, v FROM unnest($1::text[]) v", parameter("v", "array")
        ),
        tool("record", "SELECT ROW($1::text, NULL, $2::text)", parameter("a"), parameter("b")),
        tool("literal", "SELECT '{{1,2},{3,4}}'::int[]"),
    ]
    return serve_module(config, env={"TZ": "Asia/Tokyo"})


def texts_of(server, sql, on="db"):
    return [block["text"] for block in server.call(on, sql=sql)["content"]]


@pytest.mark.parametrize(("expression", "expected"), VALUES)
def test_a_value_is_exact_in_one_row_and_in_many(server, expression, expected):
    if VERSION == "postgres-13" and ("multirange" in expression or "Infinity'::numeric" in expression):
        pytest.skip("PostgreSQL 14 added this value")
    row = f'{{"v":{expected}}}'
    assert texts_of(server, f"SELECT {expression} AS v") == [row]
    assert texts_of(server, f"SELECT {expression} AS v FROM generate_series(1, 20)") == [row] * 20


@pytest.mark.parametrize("count", [1, 20])
@pytest.mark.parametrize("last", ["D", "", None])
@pytest.mark.parametrize("length", [0, 68, 255, 256, 65535])
def test_no_length_or_letter_is_taken_for_a_null_or_a_new_row(server, length, last, count):
    sql = f"SELECT repeat('D', {length}) AS a, {'NULL' if last is None else repr(last)}::text AS b"
    rows = texts_of(server, f"{sql} FROM generate_series(1, {count})")
    assert list(map(json.loads, rows)) == [{"a": "D" * length, "b": last}] * count


def test_every_built_in_array_type_is_returned_as_an_array(server, postgres):
    names = postgres.sql(
        "SELECT format_type(typarray, NULL) FROM pg_type WHERE typarray > 0 AND typtype IN ('b', 'r', 'm')"
    ).splitlines()
    [row] = server.rows(
        "db", sql="SELECT " + ", ".join(f"'{{NULL}}'::{n} AS c{i}" for i, n in enumerate(names))
    )
    assert len(names) >= 70
    assert list(row.values()) == [[None]] * len(names)


def test_odd_column_names_are_kept(server):
    assert texts_of(server, 'SELECT 1 AS a, 2 AS a, 3 AS "50%b ""x"""') == [r'{"a":1,"a_2":2,"50%b \"x\"":3}']
    assert texts_of(server, "SELECT FROM generate_series(1, 20)") == ["{}"] * 20


def test_a_database_with_other_output_settings_gives_the_same_values(server):
    sql = "SELECT '01/02/2024'::date d, 0.1::float8 + 0.2 f, '\\x005cff41'::bytea b, to_timestamp(0) t"
    expected = {"d": "2024-02-01", "f": 0.1 + 0.2, "b": "AFz/QQ==", "t": "1970-01-01T05:30:00+05:30"}
    assert server.rows("odd", sql=sql) == [expected]
    assert server.rows("odd", sql=f"{sql} FROM generate_series(1, 20)") == [expected] * 20


def test_json_that_no_client_could_read_comes_as_its_text(server):
    assert (
        value(server, "db", sql="SELECT (repeat('[', 5000) || repeat(']', 5000))::json")
        == "[" * 5000 + "]" * 5000
    )


def test_a_nested_array_literal_is_not_taken_for_a_template(server):
    assert value(server, "literal") == [[1, 2], [3, 4]]


@pytest.mark.parametrize("index", range(len(BINDINGS)), ids=[f"{row[0]}: {row[1]}" for row in BINDINGS])
def test_an_argument_binds_to_a_typed_placeholder(server, index):
    *_, argument, expected = BINDINGS[index]
    assert value(server, f"bind{index}", v=argument) == expected


def test_an_array_is_written_with_the_delimiter_of_its_type(server):
    boxes = ["(1,1),(0,0)", "(3,3),(2,2)"]
    assert value(server, "boxes", v=boxes) == boxes


@pytest.mark.parametrize("count", [1, 20])
def test_repeated_column_names_get_distinct_keys(server, count):
    rows = server.rows(
        "db", sql=f"SELECT count(*), count(NULL) FROM generate_series(1, {count}) n GROUP BY n"
    )
    assert rows == [{"count": 1, "count_2": 0}] * count


def test_bits_come_as_their_digits_also_from_an_expression(server):
    assert server.rows("db", sql="SELECT B'1' a, bit_or(B'1') b") == [{"a": "1", "b": "1"}]


@pytest.fixture(scope="module")
def legacy():
    """A server of its own, since Latin-1 would get into the shared one's log and statistics."""
    with Postgres() as own:
        yield own


@pytest.mark.parametrize(("stored", "pooled"), [("SQL_ASCII", False), ("SQL_ASCII", True), ("LATIN1", False)])
def test_a_database_that_holds_latin_1_is_read_and_written(legacy, serve, stored, pooled):
    database = f"{stored.lower()}_{pooled:d}"
    legacy.sql(f"CREATE DATABASE {database} ENCODING {stored} TEMPLATE template0")
    legacy.sql(r"CREATE TABLE menu (dish text); COMMENT ON TABLE menu IS E'caf\xe9'", database)
    with legacy.pgbouncer() if pooled else nullcontext(legacy) as way:
        server = serve(
            [
                *with_sql_tool(legacy, database, port=way.port, queryParams={"client_encoding": "LATIN1"}),
                tool("add", "INSERT INTO menu VALUES ($1) RETURNING ARRAY[dish]", parameter("dish")),
                {"kind": "tool", "name": "tables", "type": "postgres-list-tables", "source": "db"},
            ]
        )
        assert value(server, "add", dish="thé") == ["thé"]
        assert server.rows("db", sql="SELECT dish AS à FROM menu WHERE dish = 'thé'") == [{"à": "thé"}]
        assert server.rows("tables")[0]["object_details"]["comment"] == "café"
        assert '"thé"' in server.error("db", sql="SELECT 'thé'::int")
        assert "encoding" in server.error("add", dish="茶")
    assert legacy.sql("SELECT octet_length(dish) FROM menu", database) == "3"


def test_text_that_postgresql_cannot_hold_is_an_error(server):
    assert "invalid byte sequence" in server.error("numeric", v="1\0")


@seeded
@given(st.lists(texts, max_size=30))
def test_texts_survive_as_an_array_and_as_rows(server, items):
    assert value(server, "texts", v=items) == items
    assert server.rows("rows", v=items) == [{"a": item, "b": item or None, "v": item} for item in items]


@seeded
@given(texts, texts)
def test_texts_survive_in_a_record(server, first, second):
    assert value(server, "record", a=first, b=second) == [first, None, second]


@seeded
@given(st.decimals(allow_nan=False, allow_infinity=False).filter(lambda d: abs(d.adjusted()) < 1000))
def test_numerics_survive(server, number):
    assert value(server, "numeric", v=str(number)) == number


@seeded
@given(st.floats().filter(math.isfinite))
def test_floats_survive(server, number):
    assert float(value(server, "float", v=number)) == number


@seeded
@given(st.binary())
def test_bytes_survive(server, data):
    assert base64.b64decode(value(server, "bytea", v=f"\\x{data.hex()}")) == data


@seeded
@given(st.datetimes(timezones=st.just(UTC)))
def test_moments_survive(server, moment):
    assert datetime.fromisoformat(value(server, "timestamptz", v=moment.isoformat())) == moment


@seeded
@given(st.dictionaries(texts, st.recursive(st.none() | st.integers() | texts, st.lists, max_leaves=8)))
def test_json_survives(server, document):
    assert json.dumps(value(server, "map", v=document), sort_keys=True) == json.dumps(
        document, sort_keys=True
    )


def test_a_tool_is_not_ready_if_a_placeholder_can_take_no_value_of_its_parameter(serve, postgres):
    values = {"boolean": True, "array": ["1"], "map": {}, "integer": 1, "string": "1"}
    casts = {"int": "int", "number": "numeric", "truth": "boolean", "list": "text[]", "json": "jsonb"}
    pairs = {f"{kind}_{name}": (kind, cast) for kind in values for name, cast in casts.items()}
    tools = [tool(name, f"SELECT $1::{cast}", parameter("v", kind)) for name, (kind, cast) in pairs.items()]
    tools.append(tool("optional", "SELECT $1::int", parameter("v", "boolean", required=False)))
    server = serve([source(postgres, postgres.create_database()), *tools])
    failed = {name for name in (*pairs, "optional") if settled(server, f"tool/{name}")["state"] == "failed"}
    assert failed == {
        *(f"{kind}_{name}" for kind in ("boolean", "array", "map") for name in ("int", "number")),
        *("boolean_list", "array_truth", "map_truth"),
    }
    assert all(server.call(name, v=values[pairs[name][0]])["isError"] for name in failed)
    assert "$1 takes integer" in settled(server, "tool/boolean_int")["message"]
