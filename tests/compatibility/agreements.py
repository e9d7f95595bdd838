"""Requests that both servers must answer alike: those that succeed, and those that fail."""

import json
import re

from tests.compatibility.probes import (
    APPS_EXTENSION,
    HANDSHAKE_VERSIONS,
    STATELESS,
    TOOLBOX_EXTENSION,
    VERSIONS,
    Probe,
    call,
    get,
    initialize,
    invoke,
    lite,
    message,
    my,
    pg,
    post,
    prompt,
    read,
    rpc,
    secure_call,
)

LISTS = ("tools/list", "prompts/list", "resources/list", "resources/templates/list")

POSTGRES_VALUES = r"""
NULL | true | 32767::int2 | 9007199254740993 | 1.50 | 0.1::float4 | 1e300::float8 | 7::oid | 'NaN'::numeric
'<é & 😀>' | '' | 'a'::char(3) | 'calm'::mood | 12.5::money | '\x00ff10'::bytea | point(1, 2) | pg_sleep(0)
'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid | 'hotels'::regclass | '0/16B3748'::pg_lsn | '10.0.0.0/8'::cidr
'2024-01-02 03:04:05.12+02'::timestamptz | '03:04:05+02'::timetz | (SELECT h FROM hotels h WHERE id = 1)
'{"b": [1, null], "a": "x"}'::jsonb | '[1.5, "a"]'::json | ARRAY[1, NULL] | ARRAY['a b', '"'] | '{}'::int[]
"""
MYSQL_VALUES = """
NULL | true | -7 | 18446744073709551615 | 1.50 | 1.5e0 | '<é & 😀>' | '123' | TIME '03:04:05' | JSON_ARRAY(1)
"""
SQLITE_VALUES = """
NULL | 9007199254740993 | 1.5 | 2.0 | '<é & 😀>' | x'00ff10' | '' | json_object('a', 1) | date('2024-01-02')
"""

CALLS = [
    *(
        select(value.strip())
        for select, values in ((pg, POSTGRES_VALUES), (my, MYSQL_VALUES), (lite, SQLITE_VALUES))
        for value in re.split("[|\n]", values.strip())
    ),
    *(
        call(tool, sql=sql)
        for tool in ("pg_sql", "my_sql", "lite_sql")
        for sql in ("SELECT 1 AS b, 2 AS a", "SELECT 1 WHERE 1 = 0", "SELECT 1 AS v UNION SELECT 2;")
    ),
    *(call(tool, sql="SELECT 1 AS b, 2 AS b") for tool in ("pg_sql", "my_sql", "lite_sql")),
    call("pg_sql", sql="UPDATE hotels SET id = id"),
    call("pg_sql", sql="UPDATE hotels SET id = id WHERE id = 1 RETURNING name"),
    call("pg_sql", sql="SHOW server_encoding"),
    call("my_sql", sql="UPDATE hotels SET id = id"),
    call("my_sql", sql="SHOW TABLES"),
    call("lite_sql", sql="CREATE TABLE t (n); INSERT INTO t VALUES (4); SELECT n FROM t"),
    call("lite_sql", sql="SELECT n FROM t"),
    call("pg_hotels", ids=[1, 2]),
    call("pg_hotels", ids=[1, 2], name="zür"),
    call("pg_hotels", ids=[1], name="'; DROP TABLE hotels; --"),
    call("pg_hotels", ids=[]),
    call("pg_typed", day="2024-02-29", id="1", j='{"a": [1]}'),
    call("pg_map", m={"a": {"b": [1, "c", None]}}, f=2, b=False),
    call("pg_views", view_name="na"),
    call("my_hotels", id=1),
    call("my_hotels", id=1, name="B%", limit=1),
    call("get", id="ann@example.com"),
    call("get", id="7", n=2.5, **{"X-Own": "mine"}),
    call("post", title="plain é", more={"b": [1], "a": True}),
    call("pause", duration="1ms"),
    call("mapped"),
]

ARGUMENTS = [
    call("string", v='a "b"\n<é>'),
    call("string", v="", toolCallId=1),
    call("integer", v=-3),
    call("integer", v=2.0),
    call("float", v=2),
    call("float", v=0.1),
    call("boolean", v=True),
    call("defaulted"),
    call("defaulted", s="x", n=None, b=True),
    call("spelt"),
    call("refused_default", v="red"),
    call("optional"),
    call("optional", v=None),
    call("allowed", v="red"),
    call("allowed_pattern", v="abc"),
    call("excluded", v="my_pg_"),
    call("bounded", n=1, f=2.5),
    call("escaped", a="a'b", b='c"d', c="e`f", d="[g]"),
    call("copied", v="x"),
    call("columns", names=["b", "a"]),
    call("columns", names=["a"], filter=True),
    call("printed", m={"k": 1}, s=""),
    call("printed", f=0.5, m={"k": 1, "a": 2.5}, ns=["a", "b"], s="text"),
    call("string").at("/mcp?v=from%20url"),
    call("bounded", f=0).at("/mcp/numbers?n=4"),
    call("boolean").at("/mcp?v=true"),
    call("boolean").at("/mcp?v=1"),
    call("integer").at("/mcp?v=007"),
    call("columns").at('/mcp?names=["b"]'),
    rpc("tools/list").at("/mcp/numbers?n=4"),
    rpc("tools/call", {"name": "defaulted"}),
    rpc("tools/call", {"name": "defaulted", "arguments": None}),
    secure_call({"v": "x"}, {"tenant": "acme"}),
]

BAD_ARGUMENTS = [
    call("string"),
    call("string", v=None),
    call("string", v=1),
    call("integer", v="two"),
    call("integer", v=2.5),
    call("integer", v=True),
    call("null_default"),
    call("refused_default"),
    call("allowed", v="green"),
    call("allowed_pattern", v="a1"),
    call("allowed_integer", v=3),
    call("excluded", v="sysadmin"),
    call("excluded", v="pg_class"),
    call("bounded", n=0),
    call("bounded", f=2.6),
    call("pg_hotels", ids=1),
    call("pg_hotels", ids=["one"]),
    call("pg_map", m=[1]),
    call("printed", m={"k": "text"}),
    call("string", v="both").at("/mcp?v=url"),
    call("integer").at("/mcp?v=seven"),
    call("pause", duration="soon"),
    call("pg_typed", day="never", id="1"),
    call("pg_sql", sql="SELECT 1; SELECT 2"),
    call("my_hotels", id=1, table="missing"),
    call("get", id=".."),
    *(each("missing_column") for each in (pg, my, lite)),
    secure_call({"v": "x", "tenant": "acme"}, {"tenant": "acme"}),
    secure_call({"v": "x"}, {}),
    secure_call({}, {"v": "x", "tenant": "acme"}),
    secure_call({"v": "x"}, {"tenant": 7}),
    call("secure", v="x", tenant="acme"),
]

DOCUMENTS = [
    prompt("greet", who="Zoë", title="Dr"),
    prompt("greet", who="<b>"),
    prompt("count"),
    rpc("prompts/get", {"name": "plain"}),
    *map(read, ("file://rules", "hotel://prices", "ui://map", "file://@folder@/pages/rules.md")),
    *(rpc(method).at("/mcp/desk") for method in LISTS),
    *(rpc(method, None, STATELESS, APPS_EXTENSION).at("/mcp/desk") for method in LISTS),
    *(
        rpc("tools/list", None, STATELESS, TOOLBOX_EXTENSION).at(f"/mcp/{each}")
        for each in ("private", "web")
    ),
    rpc("prompts/list").at("/mcp/web"),
    rpc("groups/list", None, STATELESS, TOOLBOX_EXTENSION),
    *(rpc("groups/get", {"name": name}, STATELESS, TOOLBOX_EXTENSION) for name in ("desk", "private")),
]

PROTOCOL = [
    *map(initialize, (*HANDSHAKE_VERSIONS, "1999-01-01")),
    *(rpc("ping", None, version) for version in HANDSHAKE_VERSIONS),
    *(
        each
        for version in (*VERSIONS, None)
        for each in (
            *(rpc(method, None, version) for method in LISTS),
            rpc("tools/call", {"name": "string", "arguments": {"v": "x"}}, version),
            rpc("prompts/get", {"name": "greet", "arguments": {"who": "Ann"}}, version),
            read("text://note", version),
        )
    ),
    rpc("server/discover", None, STATELESS),
    rpc("tools/list", {"cursor": ""}).at("/mcp/"),
    rpc("tools/list").at("/mcp/web/"),
    post(message("ping") | {"id": "text"}),
    post({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    rpc("ping").sending({"Content-Type": "application/json; charset=utf-8"}),
    rpc("ping").sending({"Mcp-Session-Id": "unknown"}),
    Probe("DELETE", "/mcp"),
    get("/"),
    get("/healthz"),
]

BAD_REQUESTS = [
    *(
        each
        for version in VERSIONS
        for each in (
            rpc("tools/call", {"name": "missing"}, version),
            rpc("tools/call", {"name": "string"}, version),
            rpc("prompts/get", {"name": "missing"}, version),
            read("text://missing", version),
            rpc("no/such", None, version),
        )
    ),
    call("string", v="x").at("/mcp/web"),
    prompt("plain").at("/mcp/desk"),
    read("hotel://prices").at("/mcp/desk"),
    read("file://@folder@/pages/missing.md"),
    prompt("greet"),
    rpc("tools/list").at("/mcp/missing"),
    rpc("tools/list", None, "1999-01-01"),
    rpc("tools/call", {}),
    rpc("ping", None, STATELESS),
    rpc("groups/list"),
    rpc("groups/get", {"name": "missing"}, STATELESS, TOOLBOX_EXTENSION),
    rpc("tools/list", None, STATELESS).sending({"Mcp-Method": "prompts/list"}),
    rpc("tools/call", {"name": "mapped"}, STATELESS).sending({"Mcp-Name": "other"}),
    rpc("tools/list").sending({"MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/list"}),
    post("{"),
    post(""),
    post([message("ping")]).sending({"MCP-Protocol-Version": "2025-06-18"}),
    post(message("ping") | {"jsonrpc": "1.0"}),
    call("string", v="x" * 200_000),
    rpc("ping").sending({"Content-Type": "text/plain"}),
    rpc("ping").sending({"Host": "elsewhere.example"}),
    Probe("POST", "/mcp", json.dumps(message("ping"))),
    get("/metrics"),
]

REST = [
    *map(
        get, ("/api/toolset", "/api/toolset/", "/api/toolset/web", "/api/tool/printed", "/api/tool/claimed")
    ),
    invoke("string", v="x"),
    invoke("pg_hotels", ids=[1, 2]),
    invoke("pg_hotels", ids=[]),
    invoke("pg_sql", sql="UPDATE hotels SET id = id"),
    invoke("pause", duration="1ms"),
    invoke("get", id="7"),
    invoke("post", title="plain"),
    invoke("claimed").token(corp="alice"),
]

BAD_REST = [
    *map(get, ("/api/toolset/missing", "/api/tool/missing")),
    invoke("missing"),
    invoke("string"),
    invoke("pg_sql", sql="SELECT missing"),
    invoke("guarded"),
    invoke("claimed"),
    post("{", "/api/tool/string/invoke"),
    get("/api/toolset").bearer("alice"),
]

TOKENS = [
    call("guarded").token(corp="alice"),
    call("twice_guarded").token(corp="alice", partner="partner"),
    call("claimed").token(corp="alice"),
    call("claimed", v="root").token(corp="alice"),
    call("claimed").token(partner="partner"),
    call("mapped").sending({"Authorization": "Bearer for-a-gateway"}),
    initialize("2025-06-18").bearer("alice"),
    rpc("tools/list").bearer("alice"),
    call("guarded").bearer("alice"),
    call("guarded").bearer("opaque"),
    call("claimed").bearer("alice"),
    call("scoped").bearer("writer"),
    get("/healthz").bearer(),
    get("/.well-known/oauth-protected-resource/mcp").bearer(),
]

BAD_TOKENS = [
    call("guarded"),
    call("misguarded").token(corp="alice"),
    call("claimed", v="root"),
    call("claimed").token(corp="writer"),
    rpc("tools/list").bearer(),
    *(
        call("guarded").bearer(name)
        for name in ("expired", "partner", "forged", "unscoped", "opaque_for_anyone")
    ),
    call("scoped").bearer("alice"),
]

SUCCEEDING = [*CALLS, *ARGUMENTS, *DOCUMENTS, *PROTOCOL, *REST, *TOKENS]
FAILING = [*BAD_ARGUMENTS, *BAD_REQUESTS, *BAD_REST, *BAD_TOKENS]
