"""The kinds of call that both servers get, and the right answer to each."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from benchmarks.local.backends import hotel, hotels
from tests.support.definitions import parameter
from tests.support.guarded import ALLOW_EVERYONE, policy, settings

ID = parameter("id", "integer")
_TITLES = {"postgres": "PostgreSQL", "mysql": "MariaDB", "sqlite": "SQLite", "duckdb": "DuckDB"}


@dataclass(frozen=True)
class Workload:
    """Call number `n` sends `arguments(n)` to the tool `work`, and must be answered with `answer(n)`."""

    name: str
    title: str
    backend: str
    tool: dict
    arguments: Callable[[int], dict] = lambda n: {"id": n}
    answer: Callable[[int], list] | None = lambda n: [hotel(n)]
    """None for a write, which adds one visit."""
    at_most: float | None = 1.2
    """The target for our CPU, as a multiple of Toolbox's."""
    method: str = "tools/call"
    transport: str = "http"
    signed_in: bool = False
    traced: bool = False
    tools: int = 1
    documents: tuple[dict, ...] = ()
    # What Toolbox lacks. It runs the plain tool instead.
    our_tool: dict = field(default_factory=dict)
    our_source: dict = field(default_factory=dict)
    our_documents: tuple[dict, ...] = ()
    our_answer: Callable[[int], list] | None = None

    def request(self, n, name="work"):
        params = {} if self.method == "tools/list" else {"name": name, "arguments": self.arguments(n)}
        return {"jsonrpc": "2.0", "id": n, "method": self.method, "params": params}

    def catalog(self, source, *, ours, name="work"):
        """A source and its tools."""
        tool = {"kind": "tool", "name": name, "source": source["name"]} | self.tool
        tool["description"] = "Looks up hotels, and returns every column of each one that it finds."
        if ours:
            source, tool = source | self.our_source, tool | self.our_tool
        others = [
            tool | {"name": f"{name}_{n}", "statement": f"{tool['statement']} AND price > {n}"}
            for n in range(1, self.tools)
        ]
        return [source, tool, *others]


def sql_tool(engine, statement, *parameters, **fields):
    statement = statement.replace("$1", "$1" if engine == "postgres" else "?")
    return {"type": f"{engine}-sql", "statement": statement, "parameters": list(parameters)} | fields


def _long_sql(n):
    """About 2 KB, of the sort that an agent writes."""
    bands = " ".join(f"WHEN h.price < {50 + 20 * band} THEN 'band {band}'" for band in range(30))
    cities = ", ".join(f"'City {city}'" for city in range(50))
    return f"""
        WITH chosen AS (
          SELECT h.id, h.name, h.city, h.stars, h.price, h.email, CASE {bands} END AS band
          FROM hotels h WHERE h.id = {n} AND h.city IN ({cities})
        )
        SELECT c.id, c.name, c.city, c.stars, c.price, c.email
        FROM chosen c JOIN visits v ON v.id = c.id
        WHERE coalesce(c.band, '') <> 'none' AND length(c.name) > 3 ORDER BY c.stars DESC, c.id LIMIT 10"""


def _on_engine(engine):
    def workload(name, title, tool, **fields):
        fields = {"at_most": 1.8 if engine == "sqlite" else 1.2} | fields
        return Workload(f"{engine}-{name}", f"{_TITLES[engine]}: {title}", engine, tool, **fields)

    def own_read(n):
        return {"sql": f"SELECT * FROM hotels WHERE id = {n}"}

    def own_write(n):
        return {"sql": f"UPDATE visits SET total = total + 1 WHERE id = {n}"}

    read = sql_tool(engine, "SELECT * FROM hotels WHERE id = $1", ID)
    rows = sql_tool(engine, "SELECT * FROM hotels WHERE id >= $1 ORDER BY id LIMIT 1000", ID)
    write = sql_tool(engine, "UPDATE visits SET total = total + 1 WHERE id = $1", ID)
    table = parameter("table", allowedValues=["hotels"])
    template = sql_tool(engine, "SELECT * FROM {{.table}} WHERE id = $1", ID, templateParameters=[table])
    execute_sql = {"type": f"{engine}-execute-sql"}
    return [
        workload("read", "1 row", read),
        workload("read-only", "1 row, `readOnly`", read, our_source={"readOnly": True}),
        workload("rows", "1,000 rows", rows, answer=lambda n: hotels(n, 1000), at_most=0.8),
        workload("template", "a template", template, arguments=lambda n: {"id": n, "table": "hotels"}),
        workload("write", "a write", write, answer=None),
        workload(
            "bounded",
            "a write under `maxAffectedRows`",
            write,
            answer=None,
            our_tool={"limits": {"maxAffectedRows": 1}},
            at_most=1.8 if engine == "sqlite" else 1.5,
        ),
        workload("sql", "a caller's SQL, 1 row", execute_sql, arguments=own_read),
        workload(
            "query",
            "the same through `query`",
            execute_sql,
            arguments=own_read,
            our_tool={"type": f"{engine}-query"},
        ),
        workload(
            "long-sql",
            "a caller's SQL of 2 KB",
            execute_sql,
            arguments=lambda n: {"sql": _long_sql(n)},
            at_most=2.5,
        ),
        workload("sql-write", "a caller's write", execute_sql, arguments=own_write, answer=None),
    ]


_ON_ENGINES = {each.name: each for engine in _TITLES for each in _on_engine(engine)}
ONE_ROW, THOUSAND_ROWS = _ON_ENGINES["postgres-read"], _ON_ENGINES["postgres-rows"]
ON_DUCKDB = [_ON_ENGINES[f"duckdb-{name}"] for name in ("read", "sql", "rows")]
LIST = replace(ONE_ROW, name="list", title="A list of 500 tools", method="tools/list", tools=500, at_most=0.1)


def _typed_row(n):
    stamp = f"2024-01-01T00:00:{n % 50 + 10}Z"
    return {"id": n, "price": hotel(n)["price"], "at": stamp, "open": True, "tags": [n], "about": {"n": n}}


def _screened(name, title, at_most, rule, email):
    return replace(
        THOUSAND_ROWS,
        name=name,
        title=title,
        at_most=at_most,
        our_documents=(settings(screening=[rule]),),
        our_answer=lambda n: [row | {"email": email} for row in hotels(n, 1000)],
    )


_TYPED = """
SELECT id, price::numeric(8, 2), timestamptz '2024-01-01 00:00:10Z' + id % 50 * interval '1s' AS at,
       true AS open, ARRAY[id] AS tags, jsonb_build_object('n', id) AS about
FROM hotels WHERE id >= $1 ORDER BY id LIMIT 1000"""
_REVIEW = "A quiet room with a view of the lake. " * 2700
_OTHER_INPUTS = [
    replace(
        THOUSAND_ROWS,
        name="postgres-types",
        title="PostgreSQL: 1,000 rows of numbers, times, arrays and JSON",
        tool=sql_tool("postgres", _TYPED, ID),
        answer=lambda first: [_typed_row(n) for n in range(first, first + 1000)],
    ),
    Workload(
        "postgres-array",
        "PostgreSQL: 20 rows, by a list of ids",
        "postgres",
        sql_tool(
            "postgres",
            "SELECT * FROM hotels WHERE id = ANY($1) ORDER BY id",
            parameter("ids", "array", "integer"),
        ),
        lambda n: {"ids": list(range(n, n + 20))},
        lambda n: hotels(n, 20),
    ),
    Workload(
        "postgres-text",
        "PostgreSQL: an argument of 100 KB",
        "postgres",
        sql_tool("postgres", "SELECT length($1::text) AS size", parameter("text")),
        lambda n: {"text": _REVIEW[n % 100 :]},
        lambda n: [{"size": len(_REVIEW) - n % 100}],
    ),
    replace(
        _ON_ENGINES["sqlite-write"],
        name="sqlite-wide",
        title="SQLite: a write among 2,000 tables",
        backend="wide_sqlite",
    ),
]

_GET = {"type": "http", "method": "GET", "path": "hotels/{{.id}}", "pathParams": [ID]}
_BOOKING = '{"hotel": {{.id}}, "guest": {{json .guest}}}'
_POST = {
    "type": "http",
    "method": "POST",
    "path": "bookings",
    "headers": {"Content-Type": "application/json"},
    "requestBody": _BOOKING,
    "bodyParams": [ID, parameter("guest")],
}
_HTTP = [
    Workload("http-get", "HTTP tool: 1 object", "http", _GET),
    Workload(
        "http-post",
        "HTTP tool: a POST with a template",
        "http",
        _POST,
        lambda n: {"id": n, "guest": "Ada"},
        lambda n: [{"bytes": len(json.dumps({"hotel": n, "guest": "Ada"}))}],
    ),
    Workload(
        "http-objects",
        "HTTP tool: 1,000 objects",
        "http",
        {"type": "http", "method": "GET", "path": "hotels/all", "queryParams": [ID]},
        answer=lambda _: hotels(1, 1000),
        at_most=0.8,
    ),
]

_TRANSPORTS = [
    replace(ONE_ROW, name="stdio", title="1 row over stdio", transport="stdio"),
    replace(THOUSAND_ROWS, name="stdio-rows", title="1,000 rows over stdio", transport="stdio"),
    replace(ONE_ROW, name="sse", title="1 row over SSE", transport="sse"),
    replace(ONE_ROW, name="stateless", title="1 row in MCP 2026-07-28", transport="stateless"),
    replace(ONE_ROW, name="rest", title="1 row through `/api`", transport="rest"),
]

_RULES = (
    policy("rules", ALLOW_EVERYONE, {"effect": "deny", "condition": "arguments.id > 1000000"}),
    settings(access="Policy", rateLimits=[{"requests": 1_000_000, "period": "1s"}]),
)
_GUARDS = [
    replace(ONE_ROW, name="jwt", title="1 row with a JWT", signed_in=True),
    replace(
        ONE_ROW, name="traced", title="1 row with a JWT and OTLP", signed_in=True, traced=True, at_most=2
    ),
    replace(ONE_ROW, name="policy", title="1 row under a condition and a rate limit", our_documents=_RULES),
    _screened("masked", "1,000 rows with a masked column", 1.2, {"maskColumns": ["email"]}, "[masked]"),
    _screened(
        "redacted", "1,000 rows with an email redacted in each", 3, {"detect": ["email"]}, "[redacted]"
    ),
]

_PROMPT = {
    "kind": "prompt",
    "name": "work",
    "description": "Asks about a hotel.",
    "arguments": [{"name": "id", "description": "The id of a hotel."}],
    "messages": [{"content": "Describe hotel {{.id}}."}],
}
_OTHER_METHODS = [
    LIST,
    replace(
        ONE_ROW,
        name="prompt",
        title="A prompt",
        method="prompts/get",
        documents=(_PROMPT,),
        arguments=lambda n: {"id": str(n)},
        answer=lambda n: [f"Describe hotel {n}."],
    ),
]

WORKLOADS = {
    each.name: each
    for each in (
        *(each for each in _ON_ENGINES.values() if each.backend != "duckdb"),
        *_OTHER_INPUTS,
        *_HTTP,
        *_TRANSPORTS,
        *_GUARDS,
        *_OTHER_METHODS,
    )
}
