"""Row filters, from a Source's manifest to the rows that a server gives each caller."""

import asyncio

import asyncpg
import pytest

from tests.support.definitions import parameter
from tests.support.postgres_tools import tool
from tests.support.row_filters import ALL_WRITES, OWN, Caller, ManagedSource
from tests.support.shop import shop
from tests.support.sql_tools import settled
from tests.support.waiting import eventually
from toolbox_mcp.sources.postgres.config import RowIdentity
from toolbox_mcp.sources.postgres.identity import SignedIdentity
from toolbox_operator import logins
from toolbox_operator.logins import LoginError

BY_STORE = {
    "filters": [
        {"table": "inventory", "column": "store_id", "claim": "store"},
        {"table": "rental", "through": "inventory_id"},
        {"table": "payment", "through": "rental_id"},
    ]
}
RENTALS = "SELECT DISTINCT customer_id AS id FROM rental ORDER BY 1"
WAITING = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
LEFT_BEHIND = """
SELECT polname FROM pg_policy UNION ALL SELECT relname FROM pg_class WHERE relrowsecurity
UNION ALL SELECT nspname FROM pg_namespace WHERE nspname ~ '^tb_'
"""


@pytest.fixture
def site(postgres_site):
    postgres_site.as_owner("DROP TABLE hotels, guests;" + shop())
    return postgres_site


@pytest.fixture(scope="module")
def server(serve_module, issuer):
    return serve_module([{"kind": "authService", **issuer.service()}], "--logging-format", "json")


@pytest.fixture
def serving(server, issuer):
    """`serving(*definitions)` returns customer 1, who works at store 1."""

    def serve(*definitions):
        server.rewrite([{"kind": "authService", **issuer.service()}, *definitions])
        return Caller(server, issuer, customer=1, store=1)

    return serve


async def fault(source, **managed):
    with pytest.raises(logins.LoginError) as raised:
        await source.reconcile(**managed)
    return f"{raised.value.readiness.reason}: {raised.value}".replace("public.", "")


def only(*filters, shared=()):
    return {
        "filters": [{"claim": "customer"} | each if "column" in each else each for each in filters],
        "shared": shared,
    }


async def connect_as_owner(site):
    admin = site.request.admin
    return await asyncpg.connect(
        host=admin.host, port=admin.port, database=admin.dbname, user=admin.username, password=admin.password
    )


async def test_every_kind_of_tool_gives_a_caller_their_own_rows(site, serving, server, issuer):
    write = [{"table": name, "privileges": ALL_WRITES} for name in ("rental", "payment")]
    own = await ManagedSource(site, rows=OWN, write=write).reconcile()
    fixed = "SELECT rental_id FROM rental WHERE rental_id = ANY ($1) ORDER BY 1"
    ids = parameter("ids", type="array", items=parameter("id", type="integer"))
    mary = serving(
        *own.definitions(),
        tool("fixed", fixed, ids, on="own"),
        {"kind": "tool", "name": "steps", "type": "postgres-sql", "source": "own", "description": "Steps."}
        | {"steps": [{"statement": "UPDATE rental SET return_date = now()"}, {"statement": RENTALS}]},
        {"kind": "tool", "name": "query", "type": "postgres-query", "source": "own"},
        {"kind": "tool", "name": "search", "type": "postgres-search-schema", "source": "own"},
        {"kind": "tool", "name": "sizes", "type": "postgres-list-table-stats", "source": "own"},
    )
    assert mary.rows("fixed", ids=[1, 2, 5]) == [{"rental_id": 1}, {"rental_id": 5}]
    assert mary.rows("query", sql="SELECT count(*) AS n FROM payment, film_list") == [{"n": 10}]
    assert Caller(server, issuer, customer=[2, "3"]).rows("own", sql=RENTALS) == [{"id": 2}, {"id": 3}]
    assert mary.rows("steps") == [{"id": 1}]
    assert site.sql("SELECT DISTINCT customer_id FROM rental WHERE return_date IS NOT NULL") == "1"
    assert settled(server, "tool/fixed")["state"] == "ready"
    assert "could tell of the others" in mary.error("sizes")
    assert "could tell of the others" in settled(server, "tool/sizes")["message"]

    assert "2 rows" in mary.text("search", query="film")
    found = mary.text("search", query="payment rental")
    assert "amount" in found
    assert not any(each in found for each in ("20 rows", "777", "staff", "payment_p2022"))

    mary.rows("own", sql="INSERT INTO rental VALUES (21, 1, 1) RETURNING rental_id")
    mary.rows("own", sql="INSERT INTO payment VALUES (21, 1, 21, 5, '2022-01-01') RETURNING 1")
    assert len(mary.rows("own", sql="UPDATE payment SET amount = 0 RETURNING 1")) == 6
    assert len(mary.rows("own", sql="DELETE FROM rental RETURNING 1")) == 6
    assert site.sql("SELECT count(*), min(amount) > 0 FROM payment") == "15|t"
    assert eventually(lambda: '"claims":{"customer":[2,"3"]}' in server.logs())


async def test_max_cost_refuses_a_runaway_without_figures_that_count_other_callers_rows(site, serving):
    own = await ManagedSource(
        site, rows=OWN, write=[{"table": "rental", "privileges": ["UPDATE"]}]
    ).reconcile()
    mary = serving(*own.definitions(limits={"maxCost": 10_000}))
    assert mary.rows("own", sql=RENTALS) == [{"id": 1}]
    assert len(mary.rows("own", sql="UPDATE rental SET return_date = now() RETURNING 1")) == 5
    runaway = "SELECT count(*) FROM rental, generate_series(1, 1000000)"
    assert "its estimated cost is above maxCost. Give" in mary.error("own", sql=runaway)
    for sql in "EXPLAIN TABLE rental", "SELECT 1 WHERE pg_stat_get_live_tuples('rental'::regclass) = 20":
        assert "could tell of the others" in mary.error("own", sql=sql)


async def test_a_missing_or_misshapen_claim_is_named_and_shows_no_row(site, serving, server, issuer):
    serving(*(await ManagedSource(site, rows=OWN).reconcile()).definitions())
    for claims, complaint in {
        "needs a verified token with the claim 'customer'": [None, "", []],
        "'customer' of your token must be a text, a whole number, or a list": [
            {"id": 1},
            1.5,
            [[1]],
            [1, None],
        ],
        "'customer' of your token must be of the type integer": ["mary", True, 2**40, '1","2', "1,2"],
    }.items():
        for value in complaint:
            assert claims in Caller(server, issuer, customer=value).error("own", sql=RENTALS)


async def test_a_claim_is_never_cut_to_fit_its_column(site, serving, server, issuer):
    site.as_owner(
        """CREATE DOMAIN code AS varchar(3); CREATE TABLE "No'te" ("Org $1" code, tag char(2));
        INSERT INTO "No'te" VALUES ('red', 'ab'), ('é"\\', 'ab'), ('red', 'a')"""
    )
    filters = [
        {"table": "No'te", "column": "Org $1", "claim": "o'rg{}"},
        {"table": "No'te", "column": "tag", "claim": "a.tag"},
    ]
    serving(*(await ManagedSource(site, rows={"filters": filters}).reconcile()).definitions())
    for org, count in ("red", 1), ("redder", 0), ('é"\\', 1):
        caller = Caller(server, issuer, **{"o'rg{}": org, "a": {"tag": "ab"}})
        assert len(caller.rows("own", sql='TABLE "No\'te"')) == count


async def test_what_is_not_covered_is_withheld_with_the_reason(site):
    own = await ManagedSource(site, rows=OWN, exclude=["customer.last_name"]).reconcile()
    past = "holds rows of payment, and would show them past its filter"
    assert own.withheld == {
        "customer.last_name": "is excluded",
        "customer_list": "reads customer as its owner, past the filter; it needs security_invoker",
        "inventory": "is neither filtered nor shared",
        "payment_p2022_01": past,
        "payment_p2022_02": past,
        "rental_by_category": "is neither filtered nor shared",
        "staff": "is neither filtered nor shared",
    }
    site.as_owner("CREATE TABLE later (id int)")
    assert not await site.can_read("later", login=own.login)
    shared = OWN | {"shared": ["rental_by_category", "payment_p2022_01", "films"]}
    message = await fault(own, rows=shared)
    assert "films cannot be shared, since it does not exist" in message
    assert f"payment_p2022_01 cannot be shared, since it {past}" in message
    assert "rental_by_category cannot be shared, since it stores every caller's rows of payment" in message


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({"table": "rentals", "column": "customer_id"}, "rentals does not exist"),
        ({"table": "rental", "column": "customer"}, "rental has no column customer"),
        ({"table": "rental", "column": "return_date"}, "return_date, which has the type date"),
        (
            {"table": "rental", "through": "inventory_id"},
            "no foreign key from inventory_id to a filtered table",
        ),
        ({"table": "film_list", "column": "title"}, "film_list is a view"),
        ({"table": "private.salaries", "column": "id"}, "is filtered but not granted"),
        ({"table": "staff", "through": "boss"}, "goes through boss in a circle"),
    ],
)
async def test_a_bad_filter_is_named_and_its_table_withheld(site, rule, complaint):
    site.as_owner("ALTER TABLE staff ADD boss int REFERENCES staff")
    own = ManagedSource(site, rows=only({"table": "customer", "column": "customer_id"}, rule))
    message = await fault(own)
    assert message.startswith("GrantFailed: rows: ")
    assert complaint in message
    readable = f"""SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace
        AND has_any_column_privilege('{own.login[0]}', oid, 'SELECT')"""
    assert site.sql(readable) == "customer"


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
@pytest.mark.parametrize(("name", "arguments"), [("own", {"sql": RENTALS}), ("fixed", {})])
async def test_no_call_gets_through_while_or_after_a_filter_is_taken_away(
    site, serving, server, isolation, name, arguments
):
    """A fixed tool keeps its check prepared from one call to the next."""
    own = await ManagedSource(site, rows=OWN).reconcile()
    settings = {"default_transaction_isolation": isolation}
    mary = serving(*own.definitions(queryParams=settings), tool("fixed", RENTALS, on="own"))
    owner, group = await connect_as_owner(site), own.data["group"]
    for change in (
        "ALTER TABLE rental DISABLE ROW LEVEL SECURITY",
        f"DROP POLICY {group} ON rental",
        f"ALTER POLICY {group} ON rental USING (true)",
        "DROP POLICY toolbox_operator_everyone ON rental",
    ):
        assert mary.rows(name, **arguments) == [{"id": 1}]
        async with owner.transaction():
            await owner.execute(change)
            waiting = asyncio.create_task(asyncio.to_thread(mary.error, name, **arguments))
            await asyncio.to_thread(eventually, lambda: site.sql(WAITING))
        assert "calls are refused until the row filters are in force again" in await waiting
        assert "calls are refused" in mary.error(name, **arguments)
        eventually(lambda: server.status()["objects"]["source/own"].get("reason") == "RowsExposed")
        await own.reconcile()
    assert mary.rows(name, **arguments) == [{"id": 1}]
    await owner.close()


async def test_a_view_that_is_replaced_cannot_get_round_the_filters(site, serving):
    own = await ManagedSource(site, rows=OWN).reconcile()
    mary = serving(*own.definitions(), tool("fixed", "TABLE film_list", on="own"))
    site.as_owner("CREATE OR REPLACE VIEW film_list AS SELECT name AS title FROM category")
    assert mary.rows("own", sql="TABLE film_list") == mary.rows("fixed") == [{"title": "Drama"}]
    site.as_owner("CREATE OR REPLACE VIEW film_list AS SELECT email AS title FROM customer")
    assert "a view has been changed" in mary.error("fixed")
    assert "a view has been changed" in mary.error("own", sql="TABLE film_list")
    await own.reconcile()
    assert "permission denied" in mary.error("own", sql="TABLE film_list")
    if int(site.sql("SHOW server_version_num")) >= 150000:
        site.as_owner("ALTER VIEW film_list SET (security_invoker)")
        await own.reconcile()
        assert mary.rows("own", sql="TABLE film_list") == [{"title": "c1"}]
        site.as_owner("ALTER VIEW film_list RESET (security_invoker)")
        assert "a view has been changed" in mary.error("own", sql="TABLE film_list")


@pytest.mark.parametrize(
    ("opening", "named"),
    [
        ("GRANT SELECT ON payment_p2022_01 TO PUBLIC", "PUBLIC has SELECT on payment_p2022_01"),
        ("GRANT TRUNCATE ON rental TO PUBLIC", "PUBLIC has TRUNCATE on rental"),
        (
            "CREATE FUNCTION f() RETURNS int8 LANGUAGE sql AS 'SELECT count(*) FROM public.rental';"
            "CREATE FUNCTION g() RETURNS int8 LANGUAGE sql SECURITY DEFINER AS 'SELECT public.f()'",
            "SECURITY DEFINER function g() may reveal rows of rental",
        ),
    ],
)
async def test_a_right_that_gets_round_the_filters_disables_the_login(site, opening, named):
    own = await ManagedSource(site, rows=OWN).reconcile()
    site.as_owner(opening)
    message = await fault(own)
    assert message.startswith("RowsExposed")
    assert named in message
    assert own.rendered().entry.problem.reason == "Pending"
    assert site.sql(f"SELECT rolcanlogin FROM pg_roles WHERE rolname = '{own.login[0]}'") == "f"


async def test_a_functions_header_names_no_table(site):
    site.as_owner(
        "CREATE TABLE language (); CREATE TABLE returns (); CREATE TABLE security ();"
        "CREATE FUNCTION today() RETURNS date LANGUAGE sql SECURITY DEFINER AS 'SELECT current_date'"
    )
    own = await ManagedSource(site, rows=OWN).reconcile()
    site.as_owner(
        "CREATE FUNCTION f() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1\n FROM language'"
    )
    assert "function f() may reveal rows of language" in await fault(own)


async def test_a_deletion_may_cascade_from_a_partitioned_table_to_the_callers_own_rows(site, serving):
    site.as_owner(
        "CREATE TABLE cart (id int PRIMARY KEY, owner int) PARTITION BY HASH (id);"
        "CREATE TABLE cart_0 PARTITION OF cart FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
        "CREATE TABLE item (cart int REFERENCES cart ON DELETE CASCADE);"
        "INSERT INTO cart VALUES (1, 1), (2, 2); INSERT INTO item VALUES (1), (2)"
    )
    rows = only({"table": "cart", "column": "owner"}, {"table": "item", "through": "cart"})
    own = await ManagedSource(
        site, rows=rows, write=[{"table": "cart", "privileges": ["DELETE"]}]
    ).reconcile()
    assert serving(*own.definitions()).rows("own", sql="DELETE FROM cart RETURNING id") == [{"id": 1}]
    assert site.sql("TABLE item") == "2"


async def test_no_deletion_is_granted_that_would_hand_rows_to_the_owner_of_a_default(site):
    site.as_owner(
        "CREATE TABLE cart (id int PRIMARY KEY, owner int);"
        "CREATE TABLE item (cart int DEFAULT 2 REFERENCES cart ON DELETE SET DEFAULT)"
    )
    rows = only({"table": "cart", "column": "owner"}, {"table": "item", "through": "cart"})
    with pytest.raises(LoginError, match="cart cascades to other callers' rows"):
        await ManagedSource(site, rows=rows, write=[{"table": "cart", "privileges": ["DELETE"]}]).reconcile()


async def test_two_sources_share_a_table_and_the_last_one_leaves_it_as_it_was(site, serving):
    unfiltered = await ManagedSource(site, "plain").reconcile()
    own = await ManagedSource(site, rows=OWN).reconcile()
    store = await ManagedSource(site, "store", rows=BY_STORE).reconcile()
    mary = serving(*own.definitions(), *store.definitions(), *unfiltered.definitions())
    count = "SELECT count(*) AS n FROM payment"
    assert [mary.rows(on, sql=count)[0]["n"] for on in ("own", "store", "plain")] == [5, 10, 20]

    await own.reconcile(rows=None)
    assert "rowIdentity" not in own.definitions()[0]
    mary = serving(*own.definitions(), *store.definitions())
    assert [mary.rows(on, sql=count)[0]["n"] for on in ("own", "store")] == [20, 10]
    await logins.retire(store.data, site.request.admin)
    assert site.sql(LEFT_BEHIND) == ""
    assert site.sql(f"SELECT has_table_privilege('{store.data['group']}', 'rental', 'SELECT')") == "f"


async def test_a_tables_own_policies_are_narrowed_and_never_widened(site, serving):
    site.as_owner("CREATE POLICY early ON rental TO pg_monitor USING (true)")
    own = ManagedSource(site, rows=only({"table": "rental", "column": "customer_id"}))
    assert "turning it on would apply its policy early" in await fault(own)
    site.as_owner("ALTER TABLE rental ENABLE ROW LEVEL SECURITY")
    assert "has row security of its own, which gives the login no row" in await fault(own)
    site.as_owner("ALTER POLICY early ON rental TO PUBLIC USING (rental_id < 7)")
    mary = serving(*(await own.reconcile()).definitions())
    assert mary.rows("own", sql="SELECT rental_id FROM rental") == [{"rental_id": 1}, {"rental_id": 5}]
    await own.reconcile(rows=None)
    assert site.sql(LEFT_BEHIND).split() == ["early", "rental"]


async def test_a_busy_table_is_withheld_until_its_lock_can_be_had(site):
    owner = await connect_as_owner(site)
    own = ManagedSource(site, rows=OWN)
    async with owner.transaction():
        await owner.execute("SELECT FROM rental")
        assert "rental is locked by other work" in await fault(own)
    await owner.close()
    assert own.withheld["payment"] == "goes through rental, whose filter is not in force"
    await own.reconcile()
    assert "payment" not in own.withheld


async def test_a_pass_that_finds_all_in_place_changes_nothing(site):
    own = await ManagedSource(site, rows=OWN).reconcile()
    tables = "pg_policy", "pg_proc", "pg_class", f"{own.data['group']}.keys", f"{own.data['group']}.tables"
    versions = " UNION ALL ".join(f"SELECT max(xmin::text::int8) FROM {table}" for table in tables)
    before = site.sql(versions), own.data
    await own.reconcile()
    assert (site.sql(versions), own.data) == before


async def test_filters_are_added_to_a_login_in_use_and_its_key_rotates_with_it(site, serving):
    own = await ManagedSource(site).reconcile()
    own.managed["rows"] = OWN
    assert own.rendered().entry.problem.reason == "Pending"
    before, key = (await own.reconcile()).definitions("before"), own.data["signing_key"]
    mary = serving(*before, *(await own.reconcile("1")).definitions("after"))
    assert key.startswith("v1:")
    assert own.data["signing_key"] != key
    assert mary.rows("before", sql=RENTALS) == mary.rows("after", sql=RENTALS) == [{"id": 1}]


async def test_a_schema_of_a_later_format_is_left_alone(site):
    own = await ManagedSource(site, rows=OWN).reconcile()
    site.as_owner(f"COMMENT ON SCHEMA {own.data['group']} IS 'Managed by toolbox-operator. Format: 2'")
    assert "was not made by this version of the operator" in await fault(own)


async def test_callers_take_turns_on_a_replica_and_on_one_pooled_backend(
    site, postgres, serving, server, issuer
):
    own = await ManagedSource(
        site, rows=OWN, write=[{"table": "rental", "privileges": ["UPDATE"]}]
    ).reconcile()
    with postgres.replica() as replica, postgres.pgbouncer(login=own.login) as pooler:
        mary = serving(
            *own.definitions("replica", port=replica.port),
            *own.definitions("pooled", port=pooler.port),
            tool("fixed", RENTALS, on="pooled"),
        )
        for customer in 1, 2, 3, 1:
            caller = Caller(server, issuer, customer=customer)
            assert caller.rows("replica", sql=RENTALS) == [{"id": customer}]
            assert caller.rows("pooled", sql=RENTALS) == caller.rows("fixed") == [{"id": customer}]
        assert len(mary.rows("pooled", sql="UPDATE rental SET return_date = now() RETURNING 1")) == 5


async def test_a_callers_rows_are_found_by_an_index(postgres_site):
    site = postgres_site
    site.as_owner(shop(customers=2000, rentals=20_000))
    own = await ManagedSource(site, rows=OWN).reconcile()
    identity = SignedIdentity(RowIdentity.model_validate(own.definitions()[0]["rowIdentity"]))
    async with site.session(own.login) as run:
        await run(f"SELECT set_config('toolbox.identity', '{identity.sign({}, 30).decode()}', false)")
        for table in "customer", "rental", "payment":
            plan = str(await run(f"EXPLAIN SELECT * FROM {table}"))
            assert "Index" in plan
            assert "Seq Scan" not in plan


async def test_a_policy_is_tuned_to_a_new_index_but_never_at_the_cost_of_its_table(site):
    site.as_owner("DROP INDEX payment_rental_id_idx")
    own = await ManagedSource(site, rows=OWN).reconcile()
    site.as_owner("CREATE INDEX ON payment (rental_id)")
    policy = "SELECT qual FROM pg_policies WHERE tablename = 'payment' AND permissive = 'RESTRICTIVE'"
    owner = await connect_as_owner(site)
    async with owner.transaction():
        await owner.execute("SELECT FROM payment")
        await own.reconcile()
    await owner.close()
    assert "payment" not in own.withheld
    assert "EXISTS" in site.sql(policy)
    await own.reconcile()
    assert "EXISTS" not in site.sql(policy)
