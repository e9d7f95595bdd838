"""A value means in the database what its sender meant, and the engine's doubts reach the caller."""

import contextlib
import json
import socket
import threading
from decimal import Decimal

import pytest

from tests.support.catalogs import problems_in
from tests.support.definitions import parameter
from tests.support.engines import ENGINES, sources_with_items, sql_tool
from tests.support.guarded import ALLOW_EVERYONE, policy, settings
from tests.support.http_api import api_source, api_tool, http_api
from tests.support.mysql import running_mysql
from tests.support.sql_tools import cut_rows, settled, value, with_execute_sql
from toolbox_mcp.facade.sources import sql_dialect
from toolbox_mcp.plugin import Call, Limits
from toolbox_mcp.plugin.call import SilentClient
from toolbox_mcp.sources.sql.tools import analyze_for_call

PG, MY, LITE, DUCK = ENGINES
SAMPLES = "CREATE TABLE samples (id int, exact decimal(30, 18), price decimal(12, 2), word varchar(40), {});"
SCHEMAS = {
    PG: "CREATE DOMAIN wall AS timestamp;"
    + SAMPLES.format("wall timestamp, instant timestamptz, own wall")
    + """
        CREATE FUNCTION grumble() RETURNS int LANGUAGE plpgsql AS
            $$BEGIN RAISE NOTICE 'hello'; RAISE WARNING 'the stock is stale'; RETURN 1; END$$;
        CREATE TYPE mood AS ENUM ('calm');
        CREATE TABLE moods AS SELECT 'calm'::mood AS mood;
        DO $$BEGIN FOR n IN 1..12 LOOP EXECUTE 'CREATE SCHEMA many' || n; END LOOP; END$$;
    """,
    MY: SAMPLES.format("wall datetime, instant timestamp NULL")
    + """
        CREATE TABLE flags (b bit(8)); INSERT INTO flags VALUES (5), (53);
        CREATE VIEW flagged AS SELECT b, IFNULL(b, b) AS n FROM flags;
        CREATE TABLE gauges (id int PRIMARY KEY, level float); INSERT INTO gauges VALUES (0, 0);
        CREATE TABLE people (ssn varchar(20)); INSERT INTO people VALUES ('111-22-3333')
    """,
    LITE: SAMPLES.format("wall text"),
    DUCK: SAMPLES.format("wall timestamp, instant timestamptz"),
}
FLOAT, TEXT = parameter("v", "float"), parameter("v")
FLOATS = parameter("v", "array", of="float")
TOOLS = {
    "discount": ("SELECT 140 * (1 - ? / 100) AS n", FLOAT),
    "exact": ("INSERT INTO samples (id, exact) VALUES (1, ?)", FLOAT),
    "scaled": ("SELECT CAST(1000 AS decimal(12, 2)) * ? AS n", FLOAT),
    "whole": ("SELECT ? + 0 AS n", parameter("v", "integer")),
    "wall": ("INSERT INTO samples (id, wall) VALUES (2, ?)", TEXT),
    "since": ("SELECT count(*) AS n FROM samples WHERE wall > ?", TEXT),
    "word": ("INSERT INTO samples (id, word) VALUES (3, ?)", TEXT),
    "find": ("SELECT id FROM items WHERE id = ?", TEXT),
    "remove": ("DELETE FROM items WHERE id = ?", TEXT),
}
INSTANT = ("INSERT INTO samples (id, instant) VALUES (4, ?)", TEXT)
OWN_TOOLS = {
    PG: {
        "instant": INSTANT,
        "own": ("INSERT INTO samples (id, own) VALUES (2, ?)", TEXT),
        "walls": ("SELECT 1 FROM samples WHERE wall = ANY(?)", parameter("v", "array")),
        "parts": ("SELECT unnest(?::numeric[]) / 100 AS n", FLOATS),
        "among": ("SELECT count(*) AS n FROM items WHERE id = ANY(?)", FLOATS),
        "cast": ("SELECT 140 * (1 - ?::numeric / 100) AS n", FLOAT),
        "limited": ("SELECT id / 1 AS n FROM items ORDER BY id LIMIT ?", FLOAT),
        "mood": ("SELECT count(*) AS n FROM moods WHERE mood = ?", TEXT),
    },
    MY: {
        "instant": INSTANT,
        "at": ("SELECT count(*) AS n FROM samples WHERE instant = ?", TEXT),
        "gauge": ("SELECT 1 FROM gauges WHERE id = ?", TEXT),
        "near": ("SELECT 1 FROM gauges WHERE level = ?", TEXT),
        "ignore": ("INSERT IGNORE INTO samples (id, word) VALUES (5, ?)", TEXT),
    },
    LITE: {"parts": ("SELECT value / 100 AS n FROM json_each(?)", FLOATS)},
    DUCK: {"instant": INSTANT, "parts": ("SELECT unnest(?) / 100 AS n", FLOATS)},
}
CROSSED = "SELECT a.id FROM items a, {} WHERE a.id = ? LIMIT 9999999999"
OPTIONAL = "SELECT id FROM items, (SELECT DATE '2024-01-02' AS day) AS t WHERE id = 1 AND (? = '' OR day = ?)"
TOKYO = "2024-01-02T09:00:00+09:00"


@pytest.fixture(scope="module")
def server(serve_module, postgres, mysql, tmp_path_factory):
    sources = sources_with_items(postgres, mysql, tmp_path_factory.mktemp("values"), **SCHEMAS)
    sources[0]["queryParams"] = {"timezone": "UTC"}
    sources[1]["queryParams"] |= {"time_zone": "'+09:00'", "group_concat_max_len": "4"}
    tools = [sql_tool(engine, engine) for engine in ENGINES]
    for engine in ENGINES:
        for name, (sql, argument) in (TOOLS | OWN_TOOLS.get(engine, {})).items():
            sql = sql.replace("?", "$1") if engine == PG else sql
            tools.append(sql_tool(engine, f"{engine}_{name}", sql, parameters=[argument]))
    written = {"templateParameters": [FLOAT]}
    cut = {"parameters": [TEXT], "limits": {"maxRows": 2}}
    others = [
        sql_tool(PG, "written", "SELECT {{.v}} AS n", **written),
        sql_tool(MY, "cut", CROSSED.format("items b"), **cut),
        sql_tool(MY, "endless", CROSSED.format(", ".join(f"items t{n}" for n in range(16))), **cut),
        sql_tool(MY, "optional", OPTIONAL, parameters=[TEXT, parameter("w", valueFromParam="v")]),
        {"kind": "tool", "name": "schemas", "type": "postgres-list-schemas", "source": PG},
        sql_tool(PG, "structured", "SELECT grumble() AS n", structuredContent=True),
        *with_execute_sql(sources[1] | {"name": "reader", "readOnly": True}),
        *with_execute_sql(sources[0] | {"name": "migrate"}),
        *with_execute_sql(sources[1] | {"name": "socket", "host": f"{mysql.folder}/socket"}),
    ]
    return serve_module([*sources, *tools, *others], "--enable-api")


@pytest.fixture(autouse=True)
def _no_samples(request):
    if "server" in request.fixturenames:
        for engine in ENGINES:
            request.getfixturevalue("server").rows(engine, sql="DELETE FROM samples")


def call_with_number(server, tool, number):
    """The number goes as it is written, which a float could not."""
    params = {"name": tool, "arguments": {"v": "NUMBER"}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    headers = {"Content-Type": "application/json"}
    return server.http.post(
        f"{server.url}/mcp", content=body.replace('"NUMBER"', number), headers=headers
    ).json()


@pytest.mark.parametrize("engine", [MY, LITE, DUCK])
def test_a_float_that_is_sent_as_an_integer_is_divided_as_a_float(server, engine):
    assert value(server, f"{engine}_discount", v=10) == 126


@pytest.mark.parametrize("engine", [PG, LITE, DUCK])
def test_a_whole_number_in_a_list_of_floats_is_divided_as_a_float(server, engine):
    assert value(server, f"{engine}_parts", v=[10]) == Decimal("0.1")


def test_postgresql_divides_no_float_as_an_integer(server):
    assert "write $1::numeric" in server.error("postgres_discount", v=10)
    assert "write $1::numeric" in settled(server, "tool/postgres_discount")["message"]
    assert value(server, "postgres_cast", v=10) == 126
    assert value(server, "postgres_limited", v=1) == 1


def test_a_list_of_whole_floats_still_matches_integers(server):
    assert value(server, "postgres_among", v=[1, 2]) == 2


@pytest.mark.parametrize("engine", [PG, MY, DUCK])
@pytest.mark.parametrize("number", ["1.123456789012345678", "123456.789", "9007199.254740993e3", "7"])
def test_a_decimal_column_gets_the_digits_that_were_sent(server, engine, number):
    assert not call_with_number(server, f"{engine}_exact", number)["result"].get("isError")
    assert Decimal(value(server, engine, sql="SELECT exact FROM samples")) == Decimal(number)


def test_a_template_prints_the_digits_that_were_sent(server):
    [block] = call_with_number(server, "written", "1.123456789012345678")["result"]["content"]
    assert block["text"] == '{"n":1.123456789012345678}'


def test_a_long_fraction_passes_a_policy_and_reaches_an_http_api_whole(serve):
    number = "1.123456789012345678"
    small = policy("small", ALLOW_EVERYONE | {"condition": "arguments.v < 2.0"})
    with http_api() as api:
        tool = api_tool("get", "/echo", queryParams=[FLOAT])
        server = serve([api_source(api.url), tool, small, settings(access="Policy")])
        assert f"v={number}" in str(call_with_number(server, "get", number)["result"])


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_fraction_can_be_a_factor(server, engine):
    [block] = call_with_number(server, f"{engine}_scaled", "0.33333333333333333333")["result"]["content"]
    assert float(json.loads(block["text"])["n"]) == pytest.approx(1000 / 3)


def test_an_integer_that_is_written_as_a_fraction_is_never_rounded(server):
    [block] = call_with_number(server, "sqlite_whole", "9007199254740993.0")["result"]["content"]
    assert block["text"] == '{"n":9007199254740993}'
    assert call_with_number(server, "sqlite_whole", "1.00000000000000000001")["result"]["isError"]


@pytest.mark.parametrize("number", ["1e999", "1e-999999999999999999999"])
def test_a_number_beyond_any_float_is_refused(server, number):
    assert "out of range" in call_with_number(server, "mysql_exact", number)["error"]["message"]


@pytest.mark.parametrize("engine", [PG, MY, DUCK])
@pytest.mark.parametrize("tool", ["find", "remove"])
def test_text_that_only_begins_as_a_number_matches_no_row(server, engine, tool):
    server.error(f"{engine}_{tool}", v="2f1c")
    assert server.rows(f"{engine}_find", v="2") == [{"id": 2}]


@pytest.mark.parametrize("text", ["é" * 200, "🙂" * 200, "\x01"], ids=["accents", "emoji", "control"])
def test_mysql_takes_no_text_that_its_warning_garbles_for_zero(server, text):
    assert "placeholder 1" in server.error("mysql_gauge", v=text)


def test_a_mysql_read_that_is_cut_is_checked_for_a_misread_argument_or_says_that_it_was_not(server):
    assert "placeholder 1" in server.error("cut", v="2f1c")
    assert cut_rows(server, "cut", v="2")[0] == [{"id": 2}] * 2
    assert "whether it misread an argument" in str(server.rows("endless", v="2f1c"))


@pytest.mark.parametrize("tool", ["mysql_gauge", "mysql_near"])
def test_mysql_takes_no_blank_argument_for_zero(server, tool):
    assert "placeholder 1" in server.error(tool, v="")


def test_a_blank_argument_may_turn_a_mysql_filter_off(server):
    assert server.rows("optional", v="")[0] == {"id": 1}


def test_mysql_deletes_no_text_for_being_equal_to_zero(server):
    assert "1292" in server.error(MY, sql="DELETE FROM people WHERE ssn = 111")
    assert value(server, MY, sql="SELECT count(*) FROM people") == 1


def test_mysqls_warnings_come_beside_the_rows(server):
    _, beside = server.rows(MY, sql="SELECT GROUP_CONCAT(id) AS ids FROM items")
    assert "cut by GROUP_CONCAT" in beside["warnings"][0]
    assert server.rows("mysql_ignore", v="x" * 50) == [
        {"warnings": ["Data truncated for column 'word' at row 1 (1265)"]}
    ]


def test_a_warning_quotes_no_stored_value(server):
    _, beside = server.rows(MY, sql="SELECT count(*) FROM people WHERE ssn > 0")
    assert "Truncated incorrect" in beside["warnings"][0]
    assert "111" not in beside["warnings"][0]


def test_postgresqls_warnings_come_beside_the_rows_in_every_form(server):
    warnings = ["the stock is stale"]
    assert server.rows(PG, sql="SELECT grumble() AS n") == [{"n": 1}, {"warnings": warnings}]
    assert server.rows(PG, sql="DO $$BEGIN PERFORM grumble(); END$$") == [{"warnings": warnings}]
    assert (
        server.http.post(f"{server.url}/api/tool/structured/invoke", json={}).json()["warnings"] == warnings
    )
    params = {"name": "structured", "arguments": {}}
    result = server.rpc("tools/call", params, headers={"MCP-Protocol-Version": "2025-06-18"})["result"]
    assert result["structuredContent"] == {"rows": [{"n": 1}], "warnings": warnings}


@pytest.mark.parametrize(
    "tool", ["postgres_wall", "postgres_own", "postgres_since", "duckdb_wall", "duckdb_since"]
)
@pytest.mark.parametrize("moment", [TOKYO, "2024-01-02 09:00-08", "2024-01-02 09:00:00.5 Asia/Tokyo"])
def test_an_offset_that_would_be_dropped_is_refused(server, tool, moment):
    assert "has an offset" in server.error(tool, v=moment)
    assert value(server, tool.partition("_")[0], sql="SELECT count(*) FROM samples") == 0


def test_an_offset_in_a_list_is_refused_too(server):
    assert "has an offset" in server.error("postgres_walls", v=["2024-01-02T09:00:00", TOKYO])


@pytest.mark.parametrize("engine", [PG, DUCK])
def test_an_offset_is_taken_where_nothing_is_lost(server, engine):
    server.rows(f"{engine}_wall", v="2024-01-02T00:00:00Z")
    server.rows(f"{engine}_word", v=TOKYO)
    server.rows(f"{engine}_instant", v=TOKYO)
    assert server.rows(
        engine, sql="SELECT max(wall) AS a, max(word) AS b, max(instant) AS c FROM samples"
    ) == [{"a": "2024-01-02T00:00:00", "b": TOKYO, "c": "2024-01-02T00:00:00Z"}]


def test_a_mysql_timestamp_comes_with_its_offset_and_can_be_sent_back(server):
    server.rows("mysql_instant", v=TOKYO)
    assert value(server, MY, sql="SELECT instant FROM samples") == TOKYO
    assert server.rows("mysql_at", v=TOKYO) == [{"n": 1}]


def test_a_mysql_timestamp_is_given_no_offset_that_its_call_may_have_changed(server):
    server.rows("mysql_instant", v=TOKYO)
    sql = "SET time_zone = '+00:00'; SELECT instant FROM samples"
    assert value(server, MY, sql=sql) == "2024-01-02T00:00:00"


@pytest.mark.parametrize("moment", ["2024-01-02T00:00:00Z", "2024-01-02T01:00:00+01:00"])
def test_mysql_converts_another_offset_and_mariadb_refuses_it(server, mysql, moment):
    server.rows("mysql_instant", v=TOKYO)
    if mysql.mariadb:
        assert "without an offset" in server.error("mysql_at", v=moment)
    else:
        assert server.rows("mysql_at", v=moment) == [{"n": 1}]


def test_a_mysql_timestamp_follows_the_summer_time_of_the_servers_own_zone(serve, monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    moments = {
        "2024-03-31 01:59:59": "+01:00",
        "2024-03-31 03:00:00": "+02:00",
        "2024-10-27 02:30:00": "",
        "2024-10-27 03:00:00": "+01:00",
    }
    rows = ", ".join(f"('{moment}')" for moment in moments)
    with running_mysql() as berlin:
        database = berlin.create_database(f"CREATE TABLE t (at timestamp); INSERT INTO t VALUES {rows}")
        found = serve(with_execute_sql(berlin.source(database))).rows(
            "db", sql="SELECT at FROM t ORDER BY at"
        )
    assert found == [{"at": moment.replace(" ", "T") + offset} for moment, offset in moments.items()]


@pytest.mark.parametrize("number", [5, 53])
@pytest.mark.parametrize(
    "selected",
    [
        "IFNULL(b, b) FROM flags",
        "max(b) OVER () FROM flags",
        "max(b) FROM flags",
        "n FROM flagged",
        "max(n) FROM flagged",
        "(SELECT n) FROM flagged",
    ],
)
def test_an_expression_of_bits_is_right_or_says_what_to_write(server, selected, number):
    result = server.call(MY, sql=f"SELECT {selected} WHERE b = {number}")
    text = result["content"][0]["text"]
    assert "b + 0" in text if result.get("isError") else list(json.loads(text).values()) == [number]


@pytest.mark.parametrize("table", ["flags", "flagged"])
def test_a_column_of_bits_is_read_though_it_looks_like_a_digit(server, table):
    assert server.rows(MY, sql=f"SELECT b FROM {table}") == [{"b": 5}, {"b": 53}]


def test_sqlite_names_the_column_whose_text_is_not_utf8(server):
    latin1 = "CAST(x'636166e9' AS text)"
    assert "the column name holds" in server.error(LITE, sql=f"SELECT 'é' AS fine, {latin1} AS name;")
    write = f"INSERT INTO samples (word) VALUES ({latin1}) RETURNING word"
    assert "the column word holds" in server.error(LITE, sql=write)
    assert value(server, LITE, sql="SELECT count(*) FROM samples") == 0


def test_a_fixed_tool_outlives_the_enum_type_that_it_was_prepared_with(server):
    assert value(server, "postgres_mood", v="calm") == 1
    migration = """DO $$BEGIN
        ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('calm', 'glad');
        ALTER TABLE moods ALTER mood TYPE mood USING mood::text::mood; DROP TYPE old; END$$"""
    server.rows("migrate", sql=migration)
    assert value(server, "postgres_mood", v="calm") == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_write_that_changed_nothing_says_so(server, engine):
    assert server.rows(engine, sql="INSERT INTO samples (id) VALUES (1)") == []
    assert server.rows(engine, sql="DELETE FROM samples WHERE id = 2") == [{"rowsAffected": 0}]
    assert server.rows(engine, sql="CREATE TABLE made (id int)") == []


def test_a_report_says_when_its_default_limit_cut_it(server):
    rows, notice = cut_rows(server, "schemas")
    assert len(rows) == 10
    assert "default limit of 10" in notice
    assert len(server.rows("schemas", limit=3)) == 3
    assert len(server.rows("schemas", limit=20)) == 13


@pytest.mark.parametrize("tool", [MY, "reader"])
def test_mysqls_count_of_warnings_can_be_read(server, tool):
    assert value(server, tool, sql="SELECT @@warning_count") == 0


def test_mysqls_host_may_be_a_socket_but_not_in_a_cluster(server, mysql):
    assert value(server, "socket", sql="SELECT count(*) FROM items") == 5
    assert "pod's sockets" in str(problems_in(mysql.source("db", host="/run/mysql.sock"), confined=True))


def test_mysql_behind_a_proxy_that_accepts_and_closes_is_down(serve, mysql):
    def hang_up(listener):
        with contextlib.suppress(OSError):
            while True:
                listener.accept()[0].close()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=hang_up, args=[listener], daemon=True).start()
        server = serve(with_execute_sql(mysql.source("db", port=listener.getsockname()[1])))
        for _ in range(20):
            assert "cannot be reached" in server.error("db", sql="SELECT 1")
        assert "cannot connect" in str(settled(server, "source/db"))
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("engine", [LITE, DUCK])
def test_reads_fail_until_a_write_has_made_the_file(serve, tmp_path, engine):
    path = tmp_path / "typo.db"
    server = serve(with_execute_sql({"kind": "source", "name": "db", "type": engine, "database": str(path)}))
    assert "does not exist" in str(settled(server, "source/db"))
    for sql in ("SELECT * FROM sqlite_master", "DELETE FROM t"):
        assert "file does not exist" in server.error("db", sql=sql)
    assert not path.exists()
    server.rows("db", sql="CREATE TABLE t (id int)")
    assert server.rows("db", sql="SELECT * FROM t") == []


@pytest.mark.parametrize("engine", [LITE, DUCK])
def test_a_database_in_memory_outlives_edits_of_its_source(serve, engine):
    source = {"kind": "source", "name": "db", "type": engine, "database": ":memory:"}
    server = serve(with_execute_sql(source))
    server.rows("db", sql="CREATE TABLE t AS SELECT 7 AS id")
    for edit in ({"limits": {"maxRows": 5}}, {"readOnly": True}, {"pool": {"maxConnections": 2}}):
        server.rewrite(with_execute_sql(source | edit))
        assert server.rows("db", sql="SELECT * FROM t") == [{"id": 7}]


@pytest.mark.parametrize("engine", ENGINES)
async def test_long_sql_is_read_off_the_event_loop(engine):
    threads = set()

    class Watched(str):
        """Each dialect looks for a NUL before anything else."""

        def __contains__(self, part):
            threads.add(threading.current_thread())
            return super().__contains__(part)

    sql = Watched("SELECT 1" + " + 1" * 65_000)
    await analyze_for_call(sql, sql_dialect(engine), Call("", {}, {}, Limits(), SilentClient(), {}))
    assert threads
    assert threading.current_thread() not in threads
