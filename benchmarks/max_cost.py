"""`python -m benchmarks.max_cost ENGINE`"""

import re
import subprocess
import tempfile
from importlib.metadata import files
from pathlib import Path

import click
import duckdb

from tests.support.mysql import running_mysql
from tests.support.postgres import Postgres
from tests.support.server import BIN, Server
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


def generate(folder, scale):
    """Returns a folder with `schema.sql`, and a CSV file for each table."""
    subprocess.run([BIN / "tpchgen-cli", "parquet", "-q", "-s", str(scale), "-o", folder], check=True)
    with duckdb.connect() as converter:
        for table in KEYS:
            converter.execute(f"CREATE TABLE {table} AS FROM '{folder / table}.parquet'")
        converter.execute(f"EXPORT DATABASE '{folder / 'export'}'")
    return folder / "export"


def queries():
    # The extension is built for another version of DuckDB, so it is never loaded. Its texts are read from it.
    [extension] = (each for each in files("duckdb-extension-tpch") if each.suffix == ".duckdb_extension")
    for text in map(bytes.decode, re.findall(rb"\0((?:SELECT|WITH)\s[^\0]+)", extension.read_binary())):
        if re.search(r"\b(lineitem|partsupp|customer)\b", text):
            # MariaDB takes no list of columns after a subquery's name.
            unlisted = re.sub(r"c_orders \([^)]*\)", "c_orders", text)
            yield unlisted.replace("count(o_orderkey)", "count(o_orderkey) AS c_count")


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


@click.command(context_settings={"show_default": True})
@click.argument("engine", type=click.Choice(["postgres", "mysql"]))
@click.option("--scale", default=1.0, type=click.FloatRange(0.01), help="TPC-H's scale factor.")
def main(engine, scale):
    """The estimates that maxCost is compared with, for TPC-H's queries. None is run."""
    server_of_engine = Postgres() if engine == "postgres" else running_mysql()
    with tempfile.TemporaryDirectory() as folder, server_of_engine as database:
        name = load(database, generate(Path(folder), scale))
        source = {"kind": "source", **database.source(name, limits={"maxCost": 1})}
        with Server(folder, with_execute_sql(source)) as server:

            def estimate(sql):
                error = server.error("db", sql=sql)
                found = re.search(r"estimated cost is ([\d,]+), and", error)
                assert found, error
                return int(found[1].replace(",", ""))

            costs = [estimate(sql) for sql in queries()]
            click.echo(f"{len(costs)} queries, from {min(costs):,} to {max(costs):,}")
            click.echo(f"A forgotten join: {estimate(FORGOTTEN_JOIN):,}")


main()
