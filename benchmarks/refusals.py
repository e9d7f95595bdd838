"""How many of other people's queries we refuse, though the engine runs them.

Run `python -m benchmarks.refusals tables.json dev.json`, with those files of Spider (Yu and others, Yale):
they are under evaluation_examples/examples in github.com/taoyds/spider. The tables are left empty.
"""

import argparse
import asyncio
import json
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.differential import engines
from tests.differential.cases import ALL
from tests.differential.comparison import serving
from tests.support.mysql import running_mysql
from tests.support.postgres import Postgres

RUN, QUERY, FIXED, QUOTED = COLUMNS = (
    "The engine runs",
    "`query` refuses",
    "A fixed tool refuses",
    "Refused for a string in double quotes",
)


def create_tables(schema, engine):
    quote = "`" if engine == "mysql" else '"'
    columns = defaultdict(list)
    for (table, name), type in zip(schema["column_names_original"], schema["column_types"], strict=True):
        columns[table].append(f"{quote}{name.lower()}{quote} {'numeric' if type == 'number' else 'text'}")
    return ";".join(
        f"CREATE TABLE {quote}{name.lower()}{quote} ({', '.join(columns[table])})"
        for table, name in enumerate(schema["table_names_original"])
        if name != "sqlite_sequence"
    )


async def runs(session, sql):
    try:
        await session.run(sql)
    except engines.DRIVER_ERRORS:
        return False
    return True


async def count_refusals(engine, queries, folder):
    session = await engine.connect(engine.twin)
    accepted = [sql for sql in queries if await runs(session, sql)]
    # SQLite takes an unknown name in double quotes for a string, but never one in backticks.
    quoted = {
        sql
        for sql in accepted
        if engine.name == "sqlite" and not await runs(session, re.sub(r'"([^"]*)"', r"`\1`", sql))
    }
    await session.close()

    tools = {f"fixed_{n}": {"type": f"{engine.name}-sql", "statement": sql} for n, sql in enumerate(accepted)}
    counts = Counter({RUN: len(accepted)})
    with serving(engine, tools | {"query": {"type": f"{engine.name}-query"}}, folder) as (_, client):
        for name, sql in zip(tools, accepted, strict=True):
            answers = {QUERY: client.call("query", {"sql": sql}), FIXED: client.call(name, {})}
            refusals = {way: answer for way, answer in answers.items() if answer.refused}
            if sql in quoted:
                counts[QUOTED] += bool(refusals)
                continue
            for way, answer in refusals.items():
                counts[way] += 1
                print(f"{engine.name}: {way} {sql}\n  {answer.text}")
    return counts


async def measure(schemas, queries, postgres, mysql):
    totals = {name: Counter() for name in ALL}
    for database, texts in queries.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            for type, home in [
                (engines.Postgres, postgres),
                (engines.Mysql, mysql),
                (engines.Sqlite, folder),
                (engines.Duckdb, folder),
            ]:
                engine = type(home, create_tables(schemas[database], type.name))
                totals[type.name] += await count_refusals(engine, texts, folder)
    return totals


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schemas", type=Path, help="Spider's tables.json")
    parser.add_argument("queries", type=Path, nargs="+", help="such as Spider's dev.json")
    arguments = parser.parse_args()
    schemas = {each["db_id"]: each for each in json.loads(arguments.schemas.read_text())}
    queries = defaultdict(dict)
    for path in arguments.queries:
        for each in json.loads(path.read_text()):
            queries[each["db_id"]][each["query"]] = None

    with Postgres() as postgres, running_mysql(lambda _: ["--lower-case-table-names=1"]) as mysql:
        totals = asyncio.run(measure(schemas, queries, postgres, mysql))
    print(f"\n{sum(map(len, queries.values()))} different queries on {len(queries)} schemas\n")
    print(f"| Engine | {' | '.join(COLUMNS)} |\n{'| --- ' * (len(COLUMNS) + 1)}|")
    for name, counts in totals.items():
        print(f"| {name} | {' | '.join(str(counts[column]) for column in COLUMNS)} |")


if __name__ == "__main__":
    main()
