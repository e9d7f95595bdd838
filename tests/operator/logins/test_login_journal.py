"""A managed login gets its Source's journal from the operator, and no other login does."""

import pytest

from tests.support.accounts import MANAGERS, Person, proposal_tools, wait_until_ready
from tests.support.definitions import parameter, sql_tool
from tests.support.row_filters import ManagedSource
from toolbox_operator import logins


async def test_the_journal_is_created_granted_and_withheld_once_the_source_does_not_name_it(site):
    if site.request.engine == "mysql":
        with pytest.raises(logins.LoginError, match="grant it CREATE"):
            await site.reconcile(journal=(site.main, "journal"))
        site.sql(f"GRANT CREATE ON {site.main}.journal TO {site.request.admin.username}")
    await site.reconcile(journal=(site.main, "journal"))
    table = f"{site.main}.journal"
    for statement in (
        f"INSERT INTO {table} (id, format, state, tool, caller, created_at, expires_at, details)"
        " VALUES ('a', 1, 'done', 't', 'c', 0, 0, '{}')",
        f"UPDATE {table} SET state = 'lapsed' WHERE id = 'a'",
        f"DELETE FROM {table}",
    ):
        assert await site.can(statement), statement
    assert not await site.can(f"DROP TABLE {table}")
    await site.reconcile(journal=None)
    assert site.withheld == {"journal": "is the journal of another source"}
    assert [await site.can_read(name) for name in ("hotels", "journal")] == [True, False]


async def test_another_table_cannot_be_taken_over_as_a_journal(site):
    await site.reconcile()
    with pytest.raises(logins.LoginError, match="is a table of another kind"):
        await site.reconcile(journal=(site.main, "hotels"))
    assert not await site.can(f"DELETE FROM {site.main}.hotels")


@pytest.mark.parametrize("site", ["postgres"], indirect=True)
async def test_guarded_writes_obey_row_filters(site, serve, issuer):
    site.as_owner("CREATE TABLE tab (guest int, owed int); INSERT INTO tab VALUES (1, 50), (2, 70)")
    rows = {"filters": [{"table": "tab", "column": "guest", "claim": "guest"}]}
    source = ManagedSource(site, rows=rows, write=[{"table": "tab", "privileges": ["UPDATE"]}])
    source.spec = {"journal": {}}
    await source.reconcile()
    approval = {
        "approvers": [*MANAGERS, {"groups": ["staff"], "allRows": True}],
        "show": {"statement": "SELECT * FROM tab"},
    }
    pay = sql_tool(
        "pay",
        "UPDATE tab SET owed = owed - $1",
        parameter("n", "integer"),
        type="postgres-sql",
        once={},
        approval=approval,
    )
    corp = {"kind": "authService", **issuer.service()}
    server = serve([source.definitions("db")[0], corp, pay, *proposal_tools()])
    wait_until_ready(server)
    first, second = (Person(server, issuer.token(guest=guest)) for guest in (1, 2))
    boss = Person(server, issuer.token(sub="bob", groups=["managers"], guest=[1, 3]))
    staff = Person(server, issuer.token(sub="sam", groups=["staff"]))
    nobodys = Person(server, issuer.token(sub="ned", groups=["managers"]))

    boss.rows("decide-proposal", id=first.propose("pay", n=5), approve=True)
    assert '"owed":45' in boss.question
    assert '"guest":2' not in boss.question
    other = second.propose("pay", n=5)  # The same subject, for another guest, cannot use that approval.
    assert (boss.rows("list-proposals"), nobodys.rows("list-proposals")) == ([], [])
    assert "no such proposal" in boss.error("decide-proposal", id=other, approve=True)
    assert [each["before"] for each in staff.rows("list-proposals")] == [[{"guest": 2, "owed": 70}]]
    first.rows("pay", n=5)
    first.rows("pay", n=5)
    assert site.sql("SELECT owed FROM tab ORDER BY guest").split() == ["45", "70"]
