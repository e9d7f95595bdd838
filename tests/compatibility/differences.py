"""Where we answer otherwise on purpose. Each name is a row of docs/reference/differences.md."""

from unittest.mock import ANY

from tests.compatibility.answers import ABSENT, FAILS, WORDS, Refusal
from tests.compatibility.probes import (
    STATELESS,
    call,
    get,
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

_BUILT_IN = "(pause|pg_sql|my_sql|lite_sql|pg_views)"
_RESOURCE = r"/result/(resources|resourceTemplates|contents)/\w+"

# What may differ in answers that otherwise agree: the end of its path, our value, and Toolbox's.
DETAILS = {
    "Schemas": [
        (r"/properties/\w+/(enum|minimum|maximum)", ANY, ABSENT),
        (r"/allowed_integer/.*/properties/v/description", "A value. Allowed values: 1, 2.", "A value."),
        (r"/properties/m/additionalProperties/type", "number", "float"),
        (r"/properties/\w+/additionalProperties", ABSENT, True),
        (r"/arguments/\w+/required", False, ABSENT),
        (r"/refused_default/.*/(default|required)", ANY, ANY),
    ],
    "Built-in tools": [
        (rf"/{_BUILT_IN}/.*(properties|parameters)/\w+/description", ANY, ANY),
        (r"/pg_views/.*/default", ABSENT, ""),
    ],
    "Repeated columns": [(r"/content/0/text", {"b": 1, "b_2": 2}, [("b", 1), ("b", 2)])],
    "Writes that change no row": [(r"/result/content", [{"type": "text", "text": {"rowsAffected": 0}}], [])],
    "Empty and absent HTTP values": [
        (r"/result/body", '{"title": "plain"}', '{"title": "plain", "more": null}')
    ],
    "Capabilities": [
        (r"/capabilities/(completions|logging|extensions|resources/subscribe)", ANY, ABSENT),
        (r"/capabilities/\w+/listChanged", True, ANY),
    ],
    "Sessions": [(r"^/session", True, False)],
    "Cache hints": [(r"/result/cacheScope", "private", ANY), (r"/result/ttlMs", 300000, ABSENT)],
    "MCP Apps": [(r"/result/structuredContent", {"rows": [{"v": 1}]}, ABSENT)],
    "Resource details": [
        (rf"{_RESOURCE}/(title|size|annotations|annotations/lastModified|mimeType)", ANY, ABSENT),
        (r"/rules/annotations/lastModified", ABSENT, ANY),
        (rf"{_RESOURCE}/mimeType", "text/markdown", ANY),
    ],
    "Error details": [
        (r"^/body/error/data", {"uri": ANY}, ABSENT),
        (r"^/body/id", ANY, None),
        (r"^/body", {"jsonrpc": "2.0", "error": ANY}, None),
        (r"^/body", {"status": ANY, "error": WORDS}, None),
        (r"^/challenge/error", "invalid_token", ABSENT),
        (r"^/challenge/scope", "read write", "write"),
    ],
    "Secure parameters": [(r"^/body/tools/secure", ABSENT, ANY)],
}


def _value(probe, ours, theirs):
    return probe, [{"v": ours}], [{"v": theirs}]


def _sent(**seen):
    return [{"method": ANY, "target": ANY, "headers": ANY, "body": ANY} | seen]


ONE = [{"v": 1}]
BIG = 2**53 + 1

# Requests with another outcome: the request, our outcome, and Toolbox's.
OUTCOMES = {
    "Large numbers": [
        _value(call("integer", v=BIG), BIG, BIG - 1),
        _value(pg(f"'[{BIG}]'::jsonb"), [BIG], [BIG - 1]),
    ],
    "Dates": [
        _value(pg("'2024-01-02'::date"), "2024-01-02", "2024-01-02T00:00:00Z"),
        _value(pg("'infinity'::date"), "infinity", 1),
        _value(my("DATE '2024-01-02'"), "2024-01-02", "2024-01-02T00:00:00Z"),
        *(
            _value(select("TIMESTAMP '2024-01-02 03:04:05'"), "2024-01-02T03:04:05", "2024-01-02T03:04:05Z")
            for select in (pg, my)
        ),
    ],
    "Other PostgreSQL types": [
        _value(pg("'03:04:05'::time"), "03:04:05", {"Microseconds": 11045000000, "Valid": True}),
        _value(pg("'1 day'::interval"), "1 day", {"Microseconds": 0, "Days": 1, "Months": 0, "Valid": True}),
        _value(pg("B'101'"), "101", {"Bytes": "oA==", "Len": 3, "Valid": True}),
        _value(pg("'<a/>'::xml"), "<a/>", "PGEvPg=="),
        _value(pg("'a'::\"char\""), "a", 97),
        _value(pg("'10.0.0.1'::inet"), "10.0.0.1", "10.0.0.1/32"),
        _value(pg("'Infinity'::numeric"), "Infinity", 0),
        (pg("'NaN'::float8"), [{"v": "NaN"}], [WORDS]),
    ],
    "Arrays and records": [
        _value(pg("ARRAY[[1, 2], [3, 4]]"), [[1, 2], [3, 4]], [1, 2, 3, 4]),
        _value(pg("ARRAY['calm'::mood]"), ["calm"], "{calm}"),
        _value(pg("ROW(1, 'a')"), ["1", "a"], [1, "a"]),
    ],
    "MySQL binary": [_value(my("x'00ff'"), "AP8=", "\0\ufffd"), _value(my("x'6162'"), "YWI=", "ab")],
    "SQLite text": [_value(lite("'123'"), "123", 123), _value(lite("'true'"), "true", True)],
    "Limits": [
        (
            pg("generate_series(1, 10002) * 0 + 1"),
            [*ONE * 10000, {"truncated": True, "notice": ANY}],
            ONE * 10002,
        )
    ],
    "Allowed values": [
        (call("allowed", v="bored"), FAILS, [{"v": "bored"}]),
        (call("allowed_integer", v=1), ONE, FAILS),
    ],
    "Misspelt arguments": [
        (call("optional", **{name: "x"}), FAILS, [{"v": None}]) for name in ("V", "dry_run")
    ],
    "Values as strings": [
        (call("integer", v="1"), ONE, FAILS),
        (call("float", v="0.5"), [{"v": 0.5}], FAILS),
        (call("boolean", v="true"), ONE, FAILS),
    ],
    "Derived parameters": [
        (call("copied", v="x", copy="y"), FAILS, [{"v": "x", "copy": "x"}]),
        (
            call("claim_copied", v="root").token(corp="alice"),
            [{"v": "alice", "copy": "alice"}],
            [{"v": "alice", "copy": "root"}],
        ),
    ],
    "Secure parameters": [
        (secure_call({"v": "x"}, {}).at("/mcp?tenant=acme"), FAILS, [{"v": "x", "tenant": "acme"}]),
        (invoke("secure", v="x", tenant="acme"), Refusal(404), [{"v": "x", "tenant": "acme"}]),
    ],
    "Prompt arguments": [
        (
            prompt("count", n="4"),
            {"messages": [{"role": "user", "content": {"type": "text", "text": "Count to 4."}}]},
            Refusal(200, -32602),
        )
    ],
    "Templates": [(call("pg_grid"), [{"v": 4}], FAILS)],
    "Template values in SQL": [(call("printed"), FAILS, [{"v": "is 1e+06 <no value> 0:x <no value>"}])],
    "HTTP escaping": [
        (
            call("get", id="7?admin=1"),
            _sent(target="/base/users/7%3Fadmin%3D1?lang=en"),
            _sent(target="/base/users/7?admin=1&lang=en"),
        ),
        (
            call("get", id="a/b"),
            _sent(target="/base/users/a%2Fb?lang=en"),
            _sent(target="/base/users/a/b?lang=en"),
        ),
        (
            call("post", title='a "b"'),
            _sent(body='{"title": "a \\"b\\""}'),
            _sent(body='{"title": "a "b"", "more": null}'),
        ),
    ],
    "Empty and absent HTTP values": [
        (call("get", id=""), FAILS, _sent(target="/base/users/?lang=en")),
        (
            call("post", title="alone"),
            _sent(body='{"title": "alone"}'),
            _sent(body='{"title": "alone", "more": null}'),
        ),
    ],
    "HTTP query values": [
        (
            call("get", id="7", n=1e6, tags=["a", "b"]),
            _sent(target="/base/users/7?lang=en&n=1000000&tags=a&tags=b"),
            _sent(target="/base/users/7?lang=en&n=1e%2B06&tags=%5Ba+b%5D"),
        )
    ],
    "Several auth services": [(call("twice_guarded").token(corp="alice"), Refusal(401, -32600), ONE)],
    "Scopes": [(call("scoped"), Refusal(401, -32600), ONE)],
    "Bad tokens": [
        (call("mapped").token(corp="expired"), Refusal(401, -401), ONE),
        (call("claimed").token(corp="expired"), Refusal(401, -401), FAILS),
        *(
            (call("guarded").token(corp=name), Refusal(401, -401), Refusal(401, -32600))
            for name in ("partner", "forged")
        ),
    ],
    "Opaque tokens": [(call("claimed").bearer("opaque"), [{"v": "alice"}], FAILS)],
    "Browser origins": [
        (rpc("ping").sending({"Origin": "https://elsewhere.example"}), Refusal(403, -32600), {})
    ],
    "Batches": [
        (post([message("ping")]).sending({"MCP-Protocol-Version": "2025-03-26"}), [{}], Refusal(200, -32600))
    ],
    "Capabilities": [(rpc("logging/setLevel", {"level": "info"}), {}, Refusal(404, -32601))],
    "Error codes": [
        (rpc("groups/list", None, STATELESS), Refusal(400, -32021), Refusal(200, -32021)),
        (secure_call({"v": "x"}, {"tenant": "acme"}, {}), Refusal(400, -32021), Refusal(200, -32021)),
        (rpc("tools/call", {"name": "string", "arguments": [1]}), Refusal(200, -32602), Refusal(200, -32600)),
        (post({"jsonrpc": "2.0", "id": 1}), Refusal(200, -32600), Refusal(404, -32601)),
        (get("/mcp"), Refusal(405, -32600), Refusal(405)),
        (read("file://@folder@/bearer.yaml"), Refusal(200, -32603), Refusal(500, -32603)),
        (read("file://@folder@/pages/../bearer.yaml"), Refusal(200, -32603), Refusal(500, -32603)),
    ],
}

_SOURCE = "kind: source\nname: db\ntype: sqlite\ndatabase: ':memory:'\n---\n"
_TOOL = "kind: tool\nname: t\ntype: sqlite-sql\nsource: db\ndescription: One.\nstatement: SELECT 1 AS v\n"
_DEFAULTED = (
    _TOOL.replace("SELECT 1", "SELECT ?")
    + "parameters:\n- name: v\n  type: string\n  description: V.\n  default: "
)
ENVIRONMENT = {"TEXT": "a #b"}

# Files that load otherwise: the text, and what `invoke t` gives with us and with Toolbox.
FILES = {
    "Faulty definitions": [(f"{_SOURCE}{_TOOL}---\nkind: tool\nname: u\ntype: none\n", ONE, FAILS)],
    "Variables": [
        _value(_SOURCE + _DEFAULTED + "${TEXT}", "a #b", "a"),
        _value(_SOURCE + _DEFAULTED + "${UNSET:-x}", "x", "-x"),
    ],
    "Empty documents": [(f"{_SOURCE}# Tools follow.\n---\n{_TOOL}", ONE, FAILS)],
    "Old spellings": [(_SOURCE + _TOOL.replace("kind: tool", "kind: tools"), ONE, FAILS)],
}
