"""`python -m benchmarks.max_cost ENGINE FOLDER`"""

import re
import tempfile
from pathlib import Path

import click

from tests.support.mysql import running_mysql
from tests.support.postgres import Postgres
from tests.support.server import Server
from tests.support.sql_tools import with_execute_sql

# Each table's primary key, and then its foreign keys.
KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey", "n_regionkey"],
    "part": ["p_partkey"],
    "supplier": ["s_suppkey", "s_nationkey"],
    "customer": ["c_custkey", "c_nationkey"],
    "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
    "orders": ["o_orderkey", "o_custkey"],
    "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey", "l_suppkey"],
}
FORGOTTEN_JOIN = "SELECT max(l_quantity + o_totalprice) FROM lineitem, orders"


def load(database, folder):
    schema = (folder / "schema.sql").read_text()
    name = database.create_database(schema.replace("VARCHAR", "VARCHAR(200)").replace(";;", ";"))
    for table, (primary, *foreign) in KEYS.items():
        path = folder / f"{table}.csv"
        steps = [f"ALTER TABLE {table} ADD PRIMARY KEY ({primary});"]
        if isinstance(database, Postgres):
            steps.insert(0, f"\\copy {table} FROM '{path}' CSV HEADER")
        else:
            (copy := database.files / path.name).write_bytes(path.read_bytes())
            form = "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' IGNORE 1 LINES"
            steps.append(f"LOAD DATA INFILE '{copy}' INTO TABLE {table} {form};")
        steps += (f"CREATE INDEX {table}_{n} ON {table} ({key});" for n, key in enumerate(foreign))
        steps.append(f"ANALYZE {table}" if isinstance(database, Postgres) else f"ANALYZE TABLE {table}")
        database.sql("\n".join(steps), name)
    return name


@click.command()
@click.argument("engine", type=click.Choice(["postgres", "mysql"]))
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True))
def main(engine, folder):
    """The estimates that maxCost is compared with, for TPC-H's queries. None is run.

    FOLDER holds what DuckDB's tpch extension gives: EXPORT DATABASE after dbgen, and each of tpch_queries()
    as q1.sql to q22.sql.
    """
    with Postgres() if engine == "postgres" else running_mysql() as database:
        source = {"kind": "source", **database.source(load(database, folder), limits={"maxCost": 1})}
        with tempfile.TemporaryDirectory() as home, Server(home, with_execute_sql(source)) as server:
            queries = {f"q{n}": (folder / f"q{n}.sql").read_text() for n in range(1, 23)}
            # MariaDB takes no list of columns after a subquery's name.
            queries["q13"] = re.sub(r"c_orders \([^)]*\)", "c_orders", queries["q13"]).replace(
                "count(o_orderkey)", "count(o_orderkey) AS c_count"
            )
            for name, sql in (queries | {"A forgotten join": FORGOTTEN_JOIN}).items():
                click.echo(f"{name}: {server.error('db', sql=sql).partition('. Give')[0]}")


main()
