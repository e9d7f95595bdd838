"""Schema search and the read-only query, served on writable sources of every engine."""

import contextlib
import json
import sqlite3

import duckdb
import pytest

from tests.support.embedding_server import EmbeddingServer
from tests.support.engines import ENGINES, sql_tool
from tests.support.library import library_sources
from tests.support.waiting import eventually
from toolbox_mcp.catalog.load.files import prebuilt_documents
from toolbox_mcp.sources.sql.schema_text import MOST_TOKENS, token_bound

SCHEMAS = {"postgres": "public.", "mysql": "", "sqlite": "", "duckdb": "main."}
THOUSAND = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 1000) SELECT {} FROM t"


@pytest.fixture(scope="module")
def server(postgres, mysql, tmp_path_factory, serve_module):
    sources = library_sources(postgres, mysql, tmp_path_factory.mktemp("explore"))
    sources.append(sources[0] | {"name": "strict", "limits": {"maxRows": 5}})
    tools = [
        {"kind": "tool", **each.body, "name": f"{source['name']}.{each.name}", "source": source["name"]}
        for source in sources
        for each in prebuilt_documents(f"{source['type']}/explore")
        if each.kind == "tool"
    ]
    roomy = tools[1] | {"name": "roomy.query", "limits": {"maxRows": 1000}}
    settings = {"kind": "settings", "screening": [{"maskColumns": ["secret"]}]}
    schemas = [
        {"kind": "resource", "type": "schema", "name": name, "source": name, "uri": f"schema://{name}"}
        for name in (source["name"] for source in sources)
    ]
    tools += [roomy, *(sql_tool(each, each) for each in ENGINES)]
    return serve_module([*sources, *tools, *schemas, settings])


def schema_of(server, source):
    [content] = server.rpc("resources/read", {"uri": f"schema://{source}"})["result"]["contents"]
    return json.loads(content["text"])


def search(server, source, **arguments):
    result = server.call(f"{source}.search_schema", **arguments)
    assert not result.get("isError"), result
    return result["content"][0]["text"].splitlines()


def names(lines):
    return [line.split()[0].rpartition(".")[2] for line in lines]


@pytest.mark.parametrize("engine", ENGINES)
def test_an_overview_has_a_line_for_each_table_and_view(server, engine):
    lines = search(server, engine)
    expected = {
        "author",
        "book",
        "credit",
        "items",
        "log",
        "shelf",
        "titles",
        "tree_node",
        "vault",
        "顧客注文",
    }
    # MySQL lists LOG among its keywords, so that name comes in quotes.
    assert {name.strip("`") for name in names(lines)} - {"loan"} == expected
    assert all(line.startswith(SCHEMAS[engine]) for line in lines)


def test_a_line_has_types_keys_references_labels_comments_and_a_row_count(server):
    assert {
        "public.book (id integer PK, title varchar(80) /* As on the spine */, "
        "mood mood enum('glad','it''s sad')) ~3 rows",
        "public.credit (a integer -> public.author(id), b integer -> public.book(id), PK(b, a))",
        "public.shelf (id integer, locked_in integer -> public.vault(id)) -- Where volumes are kept",
        "public.titles (title varchar(80)) view",
        'public.顧客注文 (金額 integer, "Unit price" integer)',
    } <= set(search(server, "postgres"))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_search_ranks_by_names_in_any_script_and_brings_the_joining_table(server, engine):
    assert set(names(search(server, engine, query="authors and their books", limit=3))) == {
        "author",
        "book",
        "credit",
    }
    assert names(search(server, engine, query="注文")) == ["顧客注文"]
    assert names(search(server, engine, query=f"{SCHEMAS[engine]}vault", limit=1)) == ["vault"]
    assert search(server, engine, query="athor")[1].endswith(f"read: {SCHEMAS[engine]}author")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_search_follows_the_schema(server, engine):
    search(server, engine)
    server.rows(engine, sql="CREATE TABLE zebra (stripes int)")
    eventually(lambda: names(search(server, engine, query="stripes")) == ["zebra"], timeout=5)
    server.rows(engine, sql="DROP TABLE zebra")
    eventually(lambda: "zebra" not in names(search(server, engine)), timeout=5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_gives_a_screened_table_with_its_columns_as_named(server, engine):
    [table] = server.rows(f"{engine}.query", sql="SELECT 9007199254740993 AS n, 2 AS n, 'hush' AS secret")
    assert table["columns"] == ["n", "n", "secret"]
    assert table["rows"][0][:2] == [9007199254740993, 2]
    assert "hush" not in str(table)
    empty = server.rows(f"{engine}.query", sql="SELECT id, title FROM book WHERE id < 0")
    assert empty == [{"columns": ["id", "title"], "rows": []}]


@pytest.mark.parametrize(
    ("engine", "sql"),
    [
        *((each, sql) for each in ENGINES for sql in ("DELETE FROM items", "SELECT 1; DELETE FROM items")),
        *((each, "WITH one AS (SELECT 1) DELETE FROM items") for each in ENGINES),
        ("postgres", "SELECT nextval('tickets')"),
        ("duckdb", "SELECT nextval('tickets')"),
        ("duckdb", "EXPLAIN ANALYZE DELETE FROM items"),
        ("sqlite", "WITH one AS (SELECT 1) INSERT INTO tree_node VALUES (1)"),
        ("sqlite", "PRAGMA user_version = 7"),
    ],
)
def test_a_query_cannot_write_although_its_source_can(server, engine, sql):
    server.error(f"{engine}.query", sql=sql)
    server.rows(engine, sql="UPDATE items SET stock = stock + 1")
    counts = "SELECT count(*), (SELECT count(*) FROM tree_node) FROM items"
    assert server.rows(f"{engine}.query", sql=counts)[0]["rows"] == [[5, 0]]


@pytest.mark.parametrize(("source", "count"), [*((each, 200) for each in ENGINES), ("strict", 5)])
def test_a_cut_result_says_how_to_get_the_rest(server, source, count):
    table, cut = server.rows(f"{source}.query", sql=THOUSAND.format("n"))
    assert len(table["rows"]) == count
    assert "OFFSET" in cut["notice"]


def test_a_tools_own_limit_replaces_the_default(server):
    [table] = server.rows("roomy.query", sql=THOUSAND.format("n"))
    assert len(table["rows"]) == 1000


@pytest.mark.parametrize(
    "sql",
    [
        THOUSAND.format("printf('%.300c', '𒀀')"),
        "SELECT printf('%.90000c', 'x') AS long",
        f'SELECT 1 AS "{"x" * 30000}" WHERE 0',
        f"SELECT {'y' * 30000}",
    ],
    ids=["dense rows", "one value", "a name", "an error"],
)
def test_no_answer_passes_the_budget(server, sql):
    text = "".join(block["text"] for block in server.call("sqlite.query", sql=sql)["content"])
    assert token_bound(text.encode()) < MOST_TOKENS + 300


@pytest.mark.parametrize("engine", ENGINES)
def test_an_unknown_name_gets_the_nearest(server, engine):
    assert f"may read: {SCHEMAS[engine]}author" in server.error(
        f"{engine}.query", sql="SELECT 1 FROM authors"
    )
    for column in ("penname", "a.penname"):
        assert "may read: author.pen_name" in server.error(
            f"{engine}.query", sql=f"SELECT {column} FROM author a"
        )


@pytest.mark.parametrize("source", ["limited-postgres", "limited-mysql"])
def test_no_answer_names_what_the_login_may_not_read(server, source):
    answers = [search(server, source), search(server, source, query="salary vault combination")]
    answers.append(schema_of(server, source))
    answers += [
        server.error(f"{source}.query", sql=f"SELECT {each}") for each in ("salry FROM author", "1 FROM valt")
    ]
    assert not any(name in json.dumps(answers) for name in ("salary", "vault", "combination"))
    assert "book" in server.error(f"{source}.query", sql="SELECT 1 FROM books").partition("HINT")[2]


@pytest.mark.parametrize("engine", ENGINES)
def test_the_schema_resource_has_one_form_on_every_engine(server, engine):
    tables = {each["table_name"]: each for each in schema_of(server, engine)["tables"]}
    assert tables["author"]["schema_name"]
    assert tables["author"]["keys"] == ["PRIMARY KEY (id)", "UNIQUE (pen_name)"]
    assert tables["shelf"]["keys"] == ["FOREIGN KEY (locked_in) REFERENCES vault(id)"]
    assert tables["book"]["columns"][2].get("labels") == (
        None if engine == "sqlite" else ["glad", "it's sad"]
    )


def test_the_schema_resource_is_cut_at_its_sources_limit(server):
    schema = schema_of(server, "strict")
    assert (len(schema["tables"]), schema["truncated"]) == (5, "cut at the limit of 5 rows")


def test_a_large_schema_is_held_to_the_budget_and_says_what_is_left_out(serve, tmp_path):
    columns = ", ".join(f"measurement_of_kind_{number} int" for number in range(1500))
    tables = "".join(f"CREATE TABLE a_table_with_quite_a_long_name_{number} (a);" for number in range(600))
    with contextlib.closing(sqlite3.connect(tmp_path / "big.db")) as owner:
        owner.executescript(f"BEGIN; CREATE TABLE wide ({columns}, needle text); {tables} COMMIT")
    server = serve(None, "--prebuilt=sqlite/explore", env={"SQLITE_DATABASE": str(tmp_path / "big.db")})
    assert server.tools().keys() == {"search_schema", "query"}
    overview, wide, many = (
        server.call("search_schema", **arguments)["content"][0]["text"]
        for arguments in ({}, {"query": "wide needle"}, {"query": "long name", "limit": 10**30})
    )
    assert max(len(text.encode()) for text in (overview, wide, many)) <= MOST_TOKENS
    *shown, note = overview.splitlines()
    assert f"{601 - len(shown)} more tables" in note
    assert "needle text" in wide
    assert "more columns" in wide
    assert many.endswith("more matches. Narrow the query.")


def test_with_a_model_a_search_finds_a_table_by_its_meaning(serve, tmp_path):
    with duckdb.connect(tmp_path / "clinic.duckdb") as owner:
        owner.execute("CREATE TABLE invoice (total int); CREATE TABLE physician (surname text)")
    with EmbeddingServer() as api:
        config = [api.document(), {"kind": "settings", "searchEmbeddings": "minilm"}]
        server = serve(config, "--prebuilt=duckdb", env={"DUCKDB_DATABASE": str(tmp_path / "clinic.duckdb")})

        def best(query):
            return server.call("search_schema", query=query)["content"][0]["text"].split()[0]

        eventually(lambda: (best("doctors"), best("bills")) == ("main.physician", "main.invoice"))


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"])
def test_an_engines_name_alone_does_not_bring_the_toolset(engine):
    assert not {"search_schema", "query", "explore"} & {each.name for each in prebuilt_documents(engine)}
