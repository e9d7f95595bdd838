"""Schema search and `scaffold` on what real databases hold: keywords as names, copies, odd keys."""

import json
import re

import apsw
import duckdb
import pytest
import yaml
from click.testing import CliRunner

from tests.support.engines import ENGINES, sources_with_items
from toolbox_operator.cli import main

KEYS = {
    "postgres": {"numeric": ["9", "12", "12345678901234567890.5"], "int[]": ["'{1,2}'"], "jsonb": ["'[1]'"]},
    "mysql": {"decimal(30, 1)": ["9", "12", "12345678901234567890.5"], "decimal(6, 2)": ["12"]},
    "sqlite": {"numeric": ["9", "12"], "": ["12", "'a'"], "text": ["'[1]'", "'[1, 2]'", "'{}'"]},
    "duckdb": {"decimal(30, 1)": ["9", "12", "12345678901234567890.5"], "hugeint": [str(2**70)]},
}
CHUNKS = """
CREATE TABLE reading (at int, degrees int); CREATE SCHEMA chunks;
CREATE TABLE calibrated (error int) INHERITS (reading);
DO $$ BEGIN FOR n IN 1..50 LOOP
  EXECUTE format('CREATE TABLE chunks.c%s () INHERITS (reading); INSERT INTO chunks.c%1$s VALUES (1, 1);
                  ANALYZE chunks.c%1$s', n);
END LOOP; END $$;
CREATE TABLE chunks.deeper () INHERITS (chunks.c1);
"""
TENANTS = "".join(
    f"CREATE SCHEMA t{n}; CREATE TABLE t{n}.client (id int PRIMARY KEY);"
    f"CREATE TABLE t{n}.bill (client_id int REFERENCES t{n}.client (id){', vat int' * (n == 12)});"
    for n in range(1, 13)
)


@pytest.fixture(scope="module")
def keywords(postgres, mysql):
    """And some words that are special without being keywords."""
    with duckdb.connect() as engine:
        listed = {
            "postgres": postgres.sql("SELECT word FROM pg_get_keywords()").split(),
            "mysql": [word for (word,) in mysql.sql("SELECT word FROM information_schema.keywords")],
            "sqlite": apsw.keywords,
            "duckdb": [word for word, _ in engine.sql("FROM duckdb_keywords()").fetchall()],
        }
    special = {"_binary", "_utf8mb4", "current_role", "current_user"}
    return {engine: sorted({*map(str.lower, words), *special}) for engine, words in listed.items()}


def script(engine, words):
    """A view for each word, since a table costs more. MySQL would store a bare 7 AS `true` as true."""
    quoted = [f"`{word}`" if engine == "mysql" else f'"{word}"' for word in words]
    text = "DROP TABLE log;"  # A keyword of MySQL.
    text += "".join(f"CREATE VIEW {name} AS SELECT {n} + 0 AS {name};" for n, name in enumerate(quoted))
    for n, (kind, values) in enumerate(KEYS[engine].items()):
        text += f"CREATE TABLE keyed_{n} (id {kind} NOT NULL PRIMARY KEY);"
        text += f"INSERT INTO keyed_{n} VALUES ({'), ('.join(values)});"
    text += "CREATE TABLE ticket (id int PRIMARY KEY, state varchar(9), story text);"
    text += (
        f"CREATE INDEX by_state ON ticket (state); INSERT INTO ticket VALUES (1, 'open', '{'x' * 21_000}');"
    )
    return text + {"postgres": CHUNKS + TENANTS, "duckdb": TENANTS}.get(engine, "")


def scaffolded(source, *tables):
    arguments = ["scaffold", "-f", "-", "--format", "tools-yaml", "--prefix", f"{source['name']}_"]
    done = CliRunner().invoke(main, [*arguments, *(f"--table={each}" for each in tables)], yaml.dump(source))
    assert done.exit_code == 0, done.stderr
    return [each for each in yaml.load_all(done.stdout, yaml.CSafeLoader) if each["kind"] == "tool"]


@pytest.fixture(scope="module")
def sources(postgres, mysql, keywords, tmp_path_factory):
    scripts = {engine: script(engine, words) for engine, words in keywords.items()}
    scripts["sqlite"] = f"BEGIN; {scripts['sqlite']} COMMIT"
    found = sources_with_items(postgres, mysql, tmp_path_factory.mktemp("real"), **scripts)
    return {each["name"]: each for each in found}


@pytest.fixture(scope="module")
def tools(sources, keywords):
    return {
        engine: scaffolded(
            source, *keywords[engine], "ticket", *(f"keyed_{n}" for n in range(len(KEYS[engine])))
        )
        for engine, source in sources.items()
    }


@pytest.fixture(scope="module")
def server(sources, tools, mysql, serve_module):
    [(version,)] = mysql.sql("SELECT version()")
    mode = "'EMPTY_STRING_IS_NULL'" if "MariaDB" in version else "'ANSI'"
    every = [*sources.values(), sources["mysql"] | {"name": "odd", "queryParams": {"sql_mode": mode}}]
    roomy = {"limits": {"maxBytes": 1 << 20}}
    explore = [
        {"kind": "tool", "name": f"{it['name']}.{name}", "type": f"{it['type']}-{kind}", "source": it["name"]}
        | fields
        for it in every
        for name, kind, fields in (("search", "search-schema", roomy), ("query", "query", {}))
    ]
    reports = [
        {"kind": "tool", "name": f"{name}.tables", "type": "mysql-list-tables", "source": name}
        for name in ("mysql", "odd")
    ]
    return serve_module([*every, *explore, *reports, *(tool for each in tools.values() for tool in each)])


def search(server, source, **arguments):
    result = server.call(f"{source}.search", **arguments)
    assert not result.get("isError"), result
    return result["content"][0]["text"].splitlines()


@pytest.mark.parametrize("engine", ENGINES)
def test_every_keyword_can_be_selected_as_the_search_spells_it(server, keywords, engine):
    views = [re.fullmatch(r"(\S+) \((\S+).*\) view", line) for line in search(server, engine)]
    selects = ["SELECT {1} AS n FROM {0} WHERE {1} >= 0".format(*each.groups()) for each in views if each]
    batches = (" UNION ALL ".join(selects[at : at + 50]) for at in range(0, len(selects), 50))
    found = [row["n"] for sql in batches for row in server.rows(f"{engine}.query", sql=sql)]
    assert sorted(found) == list(range(len(keywords[engine])))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_scaffolded_tools_return_every_keyword_that_names_no_secret(server, tools, keywords, engine):
    found = {}
    for name in (each["name"] for each in tools[engine] if not re.search("keyed|ticket", each["name"])):
        [row] = server.rows(name)
        found |= row
    secret = re.compile(r"password|^(secret|token)$")
    assert {word: n for word, n in found.items() if not secret.search(word)} == {
        word: n for n, word in enumerate(keywords[engine]) if not secret.search(word)
    }


def test_tables_that_inherit_and_add_nothing_are_folded_into_their_parent(server, sources):
    lines = search(server, "postgres")
    assert "public.reading (at integer, degrees integer) ~50 rows" in lines
    assert "public.calibrated (at integer, degrees integer, error integer)" in lines
    assert not [line for line in lines if line.startswith("chunks.")]
    assert "chunks" not in json.dumps(scaffolded(sources["postgres"]))


@pytest.mark.parametrize("engine", ["postgres", "duckdb"])
def test_a_table_that_many_schemas_have_is_found_once_with_those_schemas(server, engine):
    lines = {line.split()[0]: line for line in search(server, engine, query="client bill")}
    assert lines.keys() == {"t1.client", "t1.bill", "t12.bill"}
    assert lines["t1.bill"].endswith("also in t10, t11, t2, t3, t4, t5, t6, t7, t8, t9")
    [line] = search(server, engine, query="t7.bill", limit=1)
    assert line.startswith("t7.bill (client_id ")
    assert "-> t7.client(id)" in line


@pytest.mark.parametrize("engine", ENGINES)
def test_an_empty_filter_is_an_error_and_not_an_empty_list(server, engine):
    assert "state" in server.error(f"{engine}_list_ticket", state="")
    assert len(server.rows(f"{engine}_list_ticket", state="open")) == 1


@pytest.mark.parametrize("engine", ENGINES)
def test_a_tool_takes_the_key_that_its_list_returned(server, engine):
    for n, (kind, values) in enumerate(KEYS[engine].items()):
        rows = server.rows(f"{engine}_list_keyed_{n}")
        assert len(rows) == len(values), kind
        assert [server.rows(f"{engine}_get_keyed_{n}", **row)[0] for row in rows] == rows, kind
    assert [float(row["id"]) for row in server.rows(f"{engine}_list_keyed_0")][:2] == [9, 12]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("is_json", [False, True])
def test_a_row_that_is_too_long_names_its_column_and_how_to_read_part_of_it(server, engine, is_json):
    quote = {"postgres": "to_jsonb", "duckdb": "to_json"}.get(engine, "json_quote")
    table = f"(SELECT id, {quote}(story) AS story FROM ticket) AS t" if is_json else "ticket"
    [cut] = server.rows(f"{engine}.query", sql=f"SELECT * FROM {table}")
    [part] = re.findall(r"substr\([^,]*story[^,]*, 1, \d+\)", cut["notice"])
    [row] = server.rows(f"{engine}.query", sql=f"SELECT {part} AS part FROM {table}")
    assert row == {"part": ('"' * is_json).ljust(4000, "x")}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("ending", ["ORDER BY id DESC;", "ORDER BY id LIMIT 1 OFFSET 1 -- the second"])
def test_a_row_that_is_too_large_to_read_names_its_longest_column_too(server, engine, ending):
    huge = "hex(zeroblob(400000))" if engine == "sqlite" else "repeat('x', 800000)"
    sql = (
        f"SELECT id, id, NULL AS blank, CASE id WHEN 1 THEN {huge} ELSE 'a' END AS elder,"
        f" CASE id WHEN 2 THEN {huge} END AS story FROM items WHERE id < 3 {ending}"
    )
    [cut] = server.rows(f"{engine}.query", sql=sql)
    assert "the longest column is story" in cut["notice"]


def test_the_tables_are_found_under_an_odd_sql_mode(server):
    assert search(server, "odd", query="ticket") == search(server, "mysql", query="ticket")
    for arguments in ({"output_format": "simple"}, {"table_names": "ticket"}):
        # The list covers the whole server, where another test's broken view may add a warning.
        odd, plain = (
            [row for row in server.rows(f"{name}.tables", **arguments) if "warnings" not in row]
            for name in ("odd", "mysql")
        )
        assert odd == plain != []
