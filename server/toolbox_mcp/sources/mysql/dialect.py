"""How the SQL of MySQL and MariaDB is written, and how their planners' estimates are read."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from toolbox_mcp.sources.mysql.analysis import QUERIES, REPORTS, ROW_WRITES, analyze
from toolbox_mcp.sources.sql.analysis import Kind
from toolbox_mcp.sources.sql.dialect import Dialect, Estimate, Planner, TransactionSupport
from toolbox_mcp.sources.sql.lexer import Syntax
from toolbox_mcp.sources.sql.lists import ListSupport

# Each server takes the other's form for a comment.
_EXPLAIN = "EXPLAIN /*M! EXTENDED */ /*!80000 FORMAT=TRADITIONAL */ "


def _literal(text: str) -> str:
    """In hexadecimal, text means the same under every sql_mode."""
    return f"_utf8mb4 x'{text.encode().hex()}'"


def _read_estimate(rows: Sequence[Mapping[str, Any]]) -> Estimate:
    """In rows examined: MariaDB before 11 shows no cost of its own, and MySQL's leaves out subqueries.

    The rows with one id are the tables of a join, each read once for each row of those before it.
    """
    steps: list[tuple[float, str]] = [(0, "")]
    outer_rows = 1.0
    for _, group in groupby(rows, itemgetter("id")):
        tables = list(group)
        is_dependent = tables[0]["select_type"].startswith(("DEPENDENT", "UNCACHEABLE"))
        times = outer_rows if is_dependent else 1.0
        for table in tables:
            count = float(table["rows"] or 1)
            how = "without an index" if table["type"] in ("ALL", "index") else "by an index"
            part = f"reading about {count:,.0f} rows of {table['table']} {how}, {times:,.0f} times"
            steps.append((times * count, part))
            times *= max(1, count * float(table["filtered"] or 100) / 100)
        if not is_dependent:
            outer_rows = times
    return Estimate(sum(cost for cost, _ in steps), max(steps)[1])


DIALECT = Dialect(
    name="mysql",
    title="MySQL",
    syntax=Syntax(
        string_quotes="'\"",
        name_quotes="`",
        backslash_escapes=True,
        # The server runs what is in /*! */, so only its two ends are skipped.
        comments=(r"#[^\n]*", r"--(?=[\x01- \x7f]|\Z)[^\n]*", r"/\*M?![0-9]*", r"\*/(?!\*)", r"/\*.*?\*/"),
        placeholder=r"\?",
        operators=("\\N",),  # NULL, which needs no space after it.
    ),
    kinds={
        **dict.fromkeys(QUERIES, Kind.QUERY),
        **dict.fromkeys(REPORTS, Kind.REPORT),
        **dict.fromkeys(ROW_WRITES, Kind.ROW_WRITE),
        **dict.fromkeys(("CALL", "DO"), Kind.CALL),
    },
    placeholder="?",
    numbered_placeholder="?",
    escapes=("backticks",),
    literal=_literal,
    charset_introducers=True,
    # All keywords: MariaDB does not say which are reserved, and MySQL 8.4 is wrong about CUBE.
    reserved_words="SELECT word FROM information_schema.keywords",
    default_schema="",
    one_call="name the database in the statement, use WITH, or send all the steps in one call, on a source "
    "with multiStatements; a setting for every call goes in the source's queryParams",
    lists=ListSupport(
        "column IN (SELECT item FROM JSON_TABLE(?, '$[*]' COLUMNS (item {element} PATH '$')) AS list); "
        "to compare it whole with JSON, write JSON_EXTRACT(?, '$')",
        # MariaDB's JSON is text with this collation. MySQL's own type never equals a bound text.
        json_columns="SELECT table_name AS name FROM information_schema.columns "
        "WHERE table_schema = DATABASE() AND column_name = ? "
        "AND data_type = 'longtext' AND collation_name = 'utf8mb4_bin'",
        # Only MariaDB has these. JSON_EXTRACT gives it text with spaces, and gives MySQL its own type.
        compact_json=("JSON_COMPACT", "JSON_QUERY"),
        json_types=("JSON",),
    ),
    transaction_support=TransactionSupport(
        now="(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)",
        duplicate="1062",
        conflicts=("1020", "1213"),
        long_text="mediumtext",
        table_options=" ENGINE = InnoDB DEFAULT CHARSET = utf8mb4",
    ),
    planner=Planner(_EXPLAIN, _read_estimate, runs_subqueries=True),
    analyzer=analyze,
)
