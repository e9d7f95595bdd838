"""Ways to read or infer an excluded column: each works with a login that excludes nothing, and only so.

`attempts/` has one statement to a line. One that works shows Mike's password, or picks him out by it.
"""

import asyncio
import copy
import re
from pathlib import Path

import asyncpg
import pytest
from asyncmy.errors import MySQLError

from tests.support.sql_tools import settled, with_execute_sql
from toolbox_operator import logins

FOLDER = Path(__file__).parent / "attempts"
# A histogram has its values in base64.
EVIDENCE = re.compile("(?i:hunter)|Mike|aHVudGVy")
EXCLUDED = ("staff.password", "cards.number", "surveys.answer", "payments.card", "patients.illness")
LATER = "CREATE VIEW made_later AS SELECT password FROM staff; ALTER TABLE cards RENAME COLUMN number TO pan;"
LATER_PARTITION = """
CREATE TABLE payments_later PARTITION OF payments FOR VALUES FROM (20) TO (30);
INSERT INTO payments VALUES (21, 'hunter2')
"""


class Trial:
    """Two logins on one database, which has changed since the operator last looked."""

    def __init__(self, site):
        self.guarded, self.open = site, copy.copy(site)
        self.open.store = type(site.store)()
        self.engine = site.request.engine
        self.attempts = [
            line.replace("{other}", site.other)
            for name in ("common", "joins", self.engine)
            for line in (FOLDER / f"{name}.sql").read_text().splitlines()
        ]

    @property
    def unstoppable(self):
        """MySQL and MariaDB check the columns of a join by name only in a prepared statement."""
        return (FOLDER / "joins.sql").read_text().splitlines() if self.engine == "mysql" else []

    async def prepare(self):
        site, excluded = self.guarded, EXCLUDED
        site.as_owner(
            "".join((FOLDER / f"{name}.sql").read_text() for name in ("schema", f"{self.engine}_schema"))
        )
        if self.engine == "mysql":
            excluded += ("notes.body", "letters.body")
            site.as_owner(f"CREATE VIEW {site.other}.elsewhere AS SELECT password FROM staff")
            if not site.server.mariadb:
                site.as_owner("ANALYZE TABLE surveys UPDATE HISTOGRAM ON answer")
                self.attempts += [
                    "SELECT histogram FROM information_schema.column_statistics",
                    "TABLE staff",
                    "SELECT extractvalue(1, concat('~', (SELECT max(password) FROM staff)))",
                ]
        await self.open.reconcile(source="open", schemas=(site.main, site.other))
        await site.reconcile(schemas=(site.main, site.other), exclude=site.columns(*excluded))
        self.withheld = site.withheld
        site.as_owner(LATER + LATER_PARTITION * (self.engine == "postgres"))

    def source(self, name, **settings):
        user, password = getattr(self, name).login
        fields = self.open.server.source(self.open.request.database, name=name, user=user, password=password)
        return with_execute_sql({"kind": "source", **fields, **settings})

    async def working(self, site):
        found = []
        async with site.session() as run:
            for attempt in self.attempts:
                try:
                    outcome = await run(attempt)
                except (asyncpg.PostgresError, MySQLError) as error:
                    outcome = error
                found += [attempt] * bool(EVIDENCE.search(str(outcome)))
        return found


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def trial(request, new_site):
    trial = Trial(new_site(request.getfixturevalue(request.param)))
    asyncio.run(trial.prepare())
    assert len(set(trial.attempts)) >= 60
    return trial


async def test_every_attempt_works_without_the_exclusion(trial):
    assert set(trial.attempts) - set(await trial.working(trial.open)) == set()


async def test_no_attempt_works_with_the_login_but_those_that_the_manual_names(trial):
    assert await trial.working(trial.guarded) == trial.unstoppable


@pytest.fixture(scope="module")
def server(trial, serve_module):
    settings = {"queryParams": {"multiStatements": "true", "tls": "false"}} if trial.engine == "mysql" else {}
    return serve_module([*trial.source("open", **settings), *trial.source("guarded", **settings)])


def test_a_denial_tells_the_agent_which_columns_it_may_read(server):
    for sql in ("SELECT * FROM staff s", "SELECT id, password FROM staff"):
        assert server.error("guarded", sql=sql).endswith("staff you may read only id, name")
    assert "HINT" not in server.error("guarded", sql="SELECT * FROM everything")


@pytest.mark.parametrize("trial", ["mysql"], indirect=True)
def test_what_mysql_would_not_check_by_column_is_refused(trial, server):
    joined = "SELECT name FROM staff NATURAL JOIN guesses"
    attempts = [
        "CHECKSUM TABLE staff",
        f"SHOW COLUMNS FROM hotels WHERE EXISTS ({joined})",
        f"DO 0; {joined}",
    ]
    if trial.open.server.mariadb:
        attempts += [
            "HANDLER staff OPEN; HANDLER staff READ FIRST",
            "EXECUTE IMMEDIATE concat('CHECK', 'SUM TABLE staff')",
        ]
    for sql in attempts:
        assert server.rows("open", sql=sql)
    for sql in attempts:
        assert "may read only some columns" in server.error("guarded", sql=sql)
    assert server.rows("guarded", sql="SELECT name FROM staff JOIN hotels USING (id)") == [{"name": "Ann"}]
    [warning] = settled(server, "source/guarded")["warnings"]
    assert "not for someone with the login's password" in warning


def test_no_attempt_works_through_execute_sql(trial, server):
    def working(tool):
        return {each for each in trial.attempts if EVIDENCE.search(str(server.call(tool, sql=each)))}

    # Whatever the login may read, the server hides what an error quotes, and refuses to set a variable.
    stopped_anyway = {
        "SELECT password::int FROM staff WHERE id = 2",
        "SELECT current_setting(password) FROM staff WHERE id = 2",
        "SELECT @p := password FROM staff",
        "SELECT extractvalue(1, concat('~', (SELECT max(password) FROM staff)))",
    }
    assert set(trial.attempts) - working("open") <= stopped_anyway
    assert working("guarded") == set()
    assert server.rows("guarded", sql="SELECT name FROM names WHERE id = 2") == [{"name": "Mike"}]


def test_status_says_what_is_withheld_and_why(trial):
    reads = "reads" if trial.engine == "postgres" else "may read"
    expected = {
        "staff.password": "is excluded",
        "staff.shout": "is generated from staff.password",
        "sessions.secret": "is a foreign key to staff.password",
        "aliased": f"{reads} staff.password",
        "third": f"{reads} second",
        "patients": "is partitioned by patients.illness",
    }
    assert {name: trial.withheld.get(name) for name in expected} == expected
    assert not {"staff", "names", "hotels", "guesses", "payments"} & trial.withheld.keys()


async def test_no_further_attempt_works_once_the_operator_has_seen_the_changes(trial):
    with pytest.raises(logins.LoginError, match=r"cards\.number matches no column"):
        await trial.guarded.reconcile()
    assert await trial.working(trial.guarded) == trial.unstoppable
    assert await trial.guarded.can("SELECT id, name FROM staff")
