"""How a statement will run follows from its text, its source and its limits, with no database."""

import pytest

from toolbox_mcp.sources.mysql.dialect import DIALECT as MYSQL
from toolbox_mcp.sources.postgres.dialect import DIALECT as POSTGRES
from toolbox_mcp.sources.sql.config import SqlSourceConfig
from toolbox_mcp.sources.sql.errors import StatementError, WriteRefused
from toolbox_mcp.sources.sql.plan import Mode, make_plan
from toolbox_mcp.sources.sql.transaction import Transaction, WriteLimits
from toolbox_mcp.sources.sqlite.dialect import DIALECT as SQLITE


def planned(sql, dialect=POSTGRES, most_rows=None, **fields):
    source = SqlSourceConfig(name="db", type=dialect.name, **fields)
    return make_plan(sql, dialect.analyze(sql), source, most_rows)


@pytest.mark.parametrize(
    ("dialect", "sql", "mode"),
    [
        (POSTGRES, "SELECT 1", Mode.READ),
        (POSTGRES, "CREATE TABLE t (n int)", Mode.TRANSACTION),
        (POSTGRES, "DO $$ BEGIN COMMIT; END $$", Mode.AUTOCOMMIT),
        (MYSQL, "SHOW TABLES", Mode.READ),
        (MYSQL, "DELETE FROM t", Mode.TRANSACTION),
        (MYSQL, "CREATE TABLE t (n int)", Mode.AUTOCOMMIT),
    ],
)
def test_a_statement_gets_the_mode_that_it_needs(dialect, sql, mode):
    assert planned(sql, dialect).mode is mode


def test_a_read_only_source_guards_a_read_even_in_a_dry_run_and_refuses_a_write():
    assert planned("SELECT 1", readOnly=True).as_dry_run().mode is Mode.READ_ONLY
    with pytest.raises(StatementError, match="read-only"):
        planned("DELETE FROM t", readOnly=True)


def test_several_writes_under_a_limit_share_one_transaction():
    sql = "DELETE FROM a; DELETE FROM b"
    assert planned(sql, MYSQL).mode is Mode.AUTOCOMMIT
    assert planned(sql, MYSQL, most_rows=5).mode is Mode.TRANSACTION
    assert planned(sql, MYSQL).as_dry_run().mode is Mode.TRANSACTION


def test_a_dry_run_keeps_the_limit_on_rows():
    assert planned("DELETE FROM t", most_rows=5).as_dry_run().limits == WriteLimits(5, dry_run=True)


def test_what_cannot_be_counted_or_rolled_back_gets_no_plan():
    with pytest.raises(WriteRefused, match="maxAffectedRows"):
        planned("TRUNCATE t", most_rows=5)
    with pytest.raises(WriteRefused, match="cannot be rolled back"):
        planned("DROP TABLE t", MYSQL).as_dry_run()


@pytest.mark.parametrize(
    ("limits", "commits", "is_refused"),
    [
        (None, True, False),
        (WriteLimits(3), True, False),
        (WriteLimits(2), False, True),
        (WriteLimits(dry_run=True), False, False),
    ],
)
def test_a_write_of_three_rows_commits_only_within_its_limits(limits, commits, is_refused):
    transaction = Transaction(limits)
    transaction.changed = 3
    assert (transaction.commits, bool(transaction.refusal)) == (commits, is_refused)


@pytest.mark.parametrize(
    ("sql", "statements"),
    [
        ("SELECT 1", ["SELECT 1"]),
        ("SELECT 1 ;;", ["SELECT 1 "]),
        ("SELECT ';'; VACUUM", ["SELECT ';'", "VACUUM"]),
        ("SELECT /* ; */ 1; SELECT 2", ["SELECT /* ; */ 1", "SELECT 2"]),
        ("; SELECT $2, $1", ["SELECT ?2, ?1"]),
    ],
)
def test_a_sqlite_script_is_cut_only_between_its_statements(sql, statements):
    assert [step.sql for step in SQLITE.analyze(sql).steps] == statements
