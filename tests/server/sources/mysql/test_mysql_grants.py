"""SHOW GRANTS is read alike, however the session has the server quote its names."""

import pytest

from toolbox_mcp.sources.mysql.grants import parse_grants

AWKWARD = 'a), ON b.c TO "`d'


@pytest.fixture(scope="module")
def login(mysql):
    column = AWKWARD.replace("`", "``")
    database = mysql.create_database(f"CREATE TABLE t (id INT, `{column}` INT); CREATE PROCEDURE p() DO 1")
    mysql.sql(
        f"CREATE USER {database}; CREATE ROLE {database}_role; GRANT {database}_role TO {database};"
        f"GRANT SELECT (id, `{column}`), DELETE ON t TO {database}; GRANT PROCESS ON *.* TO {database};"
        f"GRANT EXECUTE ON PROCEDURE p TO {database}",
        database,
    )
    return database


@pytest.mark.parametrize(
    "setting", ["sql_mode = ''", "sql_mode = 'ANSI_QUOTES'", "sql_quote_show_create = 0"]
)
def test_privileges_columns_routines_and_roles_are_told_apart(mysql, login, setting):
    grants = parse_grants(line for (line,) in mysql.sql(f"SET {setting}; SHOW GRANTS FOR {login}"))
    held = {(each.action, each.column) for each in grants.privileges}
    assert held == {("PROCESS", ""), ("DELETE", ""), ("SELECT", "id"), ("SELECT", AWKWARD)}
    assert [each.action for each in grants.on_routines] == ["EXECUTE"]
    assert [f"{login}_role" in role for role in grants.roles] == [True]
    assert grants.by_column
    assert grants.has_global("PROCESS")
    assert not grants.has_global("DELETE")
    assert grants.other_lines == []


def test_a_column_grant_in_a_line_that_is_not_understood_still_counts():
    assert parse_grants(["GRANT SELECT (id) ON some new form"]).by_column


@pytest.mark.parametrize(
    ("lines", "is_sure"),
    [
        (["GRANT TRIGGER ON *.* TO u"], True),
        (["GRANT ALL PRIVILEGES ON `my_db`.* TO u"], True),
        (["GRANT SELECT, TRIGGER ON `my_db`.`t` TO u"], True),
        (["GRANT TRIGGER ON `my_db`.`other` TO u", "GRANT SELECT ON `my_db`.* TO u"], False),
        (["GRANT TRIGGER ON `my_db`.* TO u", r"GRANT SELECT ON `my\_db`.* TO u"], False),
        (["GRANT TRIGGER ON *.* TO u", "REVOKE TRIGGER ON `my_db`.* FROM u"], False),
    ],
)
def test_a_right_on_a_table_is_sure_only_if_no_other_line_can_override_it(lines, is_sure):
    assert parse_grants(lines).has("TRIGGER", "my_db", "t") is is_sure
