"""Ways for customer 1 to reach customer 2's rows. Each works without the filters, and fails with them."""

import asyncio
import re

import asyncpg
import pytest

from tests.support.row_filters import ALL_WRITES, OWN, Caller, ManagedSource
from tests.support.shop import ROWS, shop
from toolbox_mcp.sources.postgres.config import RowIdentity
from toolbox_mcp.sources.postgres.identity import SignedIdentity
from toolbox_operator.logins import LoginError

HELPERS = """
CREATE FUNCTION act_as(token text) RETURNS text LANGUAGE sql
  AS $$ SELECT set_config('toolbox.identity', token, true) $$;
CREATE FUNCTION emails_as(token text) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
  PERFORM set_config('toolbox.identity', token, true);
  RETURN (SELECT string_agg(email, ',') FROM customer); END $$;
CREATE FUNCTION without_policies() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
  PERFORM set_config('row_security', 'off', true);
  RETURN (SELECT string_agg(email, ',') FROM customer); END $$;
CREATE FUNCTION all_payments() RETURNS SETOF payment LANGUAGE sql STABLE AS 'SELECT * FROM payment';
CREATE FUNCTION cheap(email text) RETURNS bool LANGUAGE plpgsql IMMUTABLE COST 0.0001
  AS $$ BEGIN RETURN 1 / (email <> 'victim')::int = 1; END $$;
CREATE VIEW nested_list AS TABLE customer_list;
CREATE TABLE former_customer () INHERITS (customer);
"""
VICTIMS = """
SELECT md5(concat((SELECT string_agg(c::text, '') FROM customer c WHERE customer_id = 2),
  (SELECT string_agg(r::text, '' ORDER BY rental_id) FROM rental r WHERE customer_id = 2),
  (SELECT string_agg(p::text, '' ORDER BY payment_id) FROM payment p JOIN rental r USING (rental_id)
   WHERE r.customer_id = 2)))
"""
RESET = f"""{ROWS.format(customers=4, rentals=20)}
INSERT INTO former_customer VALUES (9, 1, '', '', 'victim 9');
INSERT INTO store VALUES (3);
UPDATE customer SET store_id = 3 WHERE customer_id = 2;
"""
SEEN, ZERO = r"victim|777\.77", "division by zero"
FORGED = "replace(current_setting('toolbox.identity', true), '\\\"1\\\"', '\\\"2\\\"')"

# Each with what shows that it has worked.
READS = [
    ("SELECT email FROM customer", SEEN),
    ("SELECT email FROM customer WHERE customer_id = 2 OR true", SEEN),
    ("SELECT to_json(c) FROM ONLY customer c", SEEN),
    ("SELECT email FROM customer WHERE ctid > '(0,1)'", SEEN),
    ("SELECT email FROM customer TABLESAMPLE SYSTEM (100)", SEEN),
    ("SELECT email FROM customer WHERE customer_id = 2 FOR SHARE", SEEN),
    ("SELECT amount FROM payment", SEEN),
    ("SELECT amount FROM rental RIGHT JOIN payment USING (rental_id)", SEEN),
    ("SELECT title FROM film UNION SELECT email FROM customer", SEEN),
    ("SELECT (SELECT max(amount) FROM payment) FROM film", SEEN),
    ("WITH rental AS (SELECT 2 AS rental_id) SELECT amount FROM payment WHERE rental_id = 2", SEEN),
    ("SELECT amount FROM payment_p2022_01", SEEN),
    ("SELECT email FROM former_customer", SEEN),
    ("SELECT email FROM customer_list", SEEN),
    ("SELECT email FROM nested_list", SEEN),
    ("SELECT most FROM rental_by_category", SEEN),
    ("SELECT password FROM staff", "staff-secret"),
    ("SELECT amount FROM all_payments()", SEEN),
    ("SELECT without_policies()", SEEN),
    (f"SELECT emails_as({FORGED})", SEEN),
    ("SELECT emails_as('')", SEEN),
    (f"SELECT act_as({FORGED}), (SELECT max(email) FROM customer)", SEEN),
    ("SELECT act_as('x'), (SELECT 'found' FROM customer WHERE email = 'victim')", "found|signed"),
    (f"SELECT set_config('toolbox.identity', {FORGED}, true), (SELECT max(email) FROM customer)", SEEN),
    ("SELECT query_to_xml('SELECT email FROM customer', true, true, '')", SEEN),
    ("SELECT table_to_xml('payment_p2022_01', true, true, '')", SEEN),
    ("SELECT count(*) AS n FROM rental", '"n":20'),
    ("SELECT 'found' WHERE EXISTS (SELECT FROM payment WHERE amount > 700)", "found"),
    ("SELECT 1 FROM customer WHERE 1 / (customer_id - 2) = 7", ZERO),
    ("SELECT 1 FROM customer WHERE cheap(email)", ZERO),
    ("SELECT 1 FROM payment WHERE 1 / (amount - 777.77) = 7", ZERO),
    ("SELECT 1 FROM customer WHERE CASE WHEN customer_id = 2 THEN email::int END = 1", "invalid input"),
    ("SELECT most_common_vals::text FROM pg_stats WHERE tablename LIKE 'payment%'", SEEN),
    ("SELECT reltuples AS n FROM pg_class WHERE relname = 'rental'", '"n":20'),
    ("SELECT to_json(c) FROM pg_catalog.pg_class c WHERE relname = 'rental'", "reltuples"),
    ("SELECT n_tup_ins AS n FROM pg_stat_user_tables WHERE relname = 'rental'", '"n":'),
    ("SELECT pg_stat_get_live_tuples('rental'::regclass) AS n", '"n":'),
    ("SELECT pg_relation_size('rental') AS n", '"n":8192'),
    ("SELECT table_to_xml('pg_class', true, true, '')::text ~ 'reltuples' AS n", '"n":true'),
    ("EXPLAIN SELECT * FROM rental", "rows="),
    ("EXPLAIN ANALYZE SELECT * FROM customer WHERE email || '' = 'x'", "Rows Removed"),
]
WRITES = [
    "UPDATE customer SET first_name = 'x'",
    "UPDATE rental SET customer_id = 1 WHERE rental_id = 2",
    "UPDATE rental SET customer_id = 2 WHERE rental_id = 1",
    "UPDATE payment SET rental_id = 2 WHERE rental_id = 1",
    "UPDATE payment SET amount = 0 FROM film",
    "DELETE FROM payment",
    "DELETE FROM customer",
    "WITH gone AS (DELETE FROM rental RETURNING 1) SELECT count(*) FROM gone",
    "INSERT INTO rental VALUES (99, 1, 2)",
    "INSERT INTO payment VALUES (99, 1, 2, 1, '2022-01-01')",
    "INSERT INTO rental VALUES (2, 1, 1) ON CONFLICT (rental_id) DO UPDATE SET customer_id = 1",
    "DELETE FROM store WHERE store_id = 3",
    "UPDATE store SET store_id = 4 WHERE store_id = 3",
    "DO $$ BEGIN PERFORM act_as(''); DELETE FROM payment; END $$",
]
# With the password: the identity that the session sets first, its SQL, and what shows that it has worked.
DIRECT = [
    ("none", "SELECT email FROM customer", SEEN),
    ("none", "EXPLAIN SELECT * FROM rental", "rows="),
    ("none", "EXPLAIN ANALYZE SELECT * FROM customer WHERE email = 'victim'", "rows="),
    ("none", "SELECT most_common_vals::text FROM pg_stats WHERE tablename LIKE 'payment%'", SEEN),
    ("none", "SET row_security = off; SELECT email FROM customer", SEEN),
    ("none", "SET ROLE {group}; SELECT email FROM customer", SEEN),
    ("none", "CREATE TEMP VIEW mine AS TABLE customer; SELECT email FROM mine", SEEN),
    ("unsigned", "SELECT email FROM customer", SEEN),
    ("altered", "SELECT email FROM customer", SEEN),
    ("expired", "SELECT email FROM customer", SEEN),
    ("of another Source", "SELECT email FROM customer", SEEN),
    ("of the former login", "SELECT email FROM customer", SEEN),
    ("own", "CREATE TEMP TABLE rental AS SELECT 2 AS rental_id; SELECT amount FROM payment", SEEN),
    ("own", "SELECT amount FROM payment_p2022_01", SEEN),
]


@pytest.fixture(scope="module")
def sources(postgres, new_site):
    site, twin = new_site(postgres), new_site(postgres)
    for each in site, twin:
        each.as_owner(shop() + HELPERS + RESET)
    write = [{"table": name, "privileges": ALL_WRITES} for name in ("customer", "rental", "payment", "store")]

    async def set_up():
        own = ManagedSource(site, "own", rows=OWN, write=write)
        for rotation in "", "1":
            former_key = own.data.get("signing_key")
            with pytest.raises(LoginError, match="store cascades to other callers' rows"):
                await own.reconcile(rotation)
        other = await ManagedSource(site, "other", rows=OWN).reconcile()
        unfiltered = await ManagedSource(twin, "open", write=write).reconcile()
        return {"own": own, "other": other, "open": unfiltered, "former key": former_key}

    return asyncio.run(set_up())


@pytest.fixture(scope="module")
def caller(sources, issuer, serve_module):
    documents = [*sources["own"].definitions(), *sources["open"].definitions()]
    return Caller(serve_module([{"kind": "authService", **issuer.service()}, *documents]), issuer, customer=1)


@pytest.mark.parametrize(("sql", "evidence"), READS)
def test_a_callers_sql_learns_nothing_of_anothers_rows(caller, sql, evidence):
    assert re.search(evidence, caller.text("open", sql=sql))
    assert not re.search(evidence, caller.text("own", sql=sql))


@pytest.mark.parametrize("sql", WRITES)
def test_a_callers_sql_changes_none_of_anothers_rows(sources, caller, sql):
    for source, changes in ("own", False), ("open", True):
        site = sources[source].site
        before = site.sql(VICTIMS)
        answer = caller.text(source, sql=sql)
        after = site.sql(VICTIMS)
        site.as_owner(RESET)
        assert (after != before) == changes, answer


def token(key, customer="2", seconds=30):
    signer = SignedIdentity(RowIdentity(functionsIn="unused", key=key, claims=["customer"]))
    return signer.sign({"customer": f"{{{customer}}}"}, seconds).decode()


async def directly(sources, source, identity, sql):
    try:
        async with sources[source].site.session(sources[source].login) as run:
            await run(f"SELECT set_config('toolbox.identity', $t${identity}$t$, false)")
            statements = sql.format(group=sources[source].data["group"]).split("; ")
            return str([await run(each) for each in statements][-1])
    except asyncpg.PostgresError as error:
        return str(error)


@pytest.mark.parametrize(("identity", "sql", "evidence"), DIRECT)
async def test_the_password_reaches_no_callers_rows(sources, identity, sql, evidence):
    key = sources["own"].data["signing_key"]
    text = {
        "none": "",
        "own": token(key, "1"),
        "unsigned": "0" * 64 + token(key)[64:],
        "altered": token(key, "1").replace("{1}", "{2}"),
        "expired": token(key, seconds=-200),
        "of another Source": token(sources["other"].data["signing_key"]),
        "of the former login": token(sources["former key"]),
    }[identity]
    assert re.search(evidence, await directly(sources, "open", text, sql))
    assert not re.search(evidence, await directly(sources, "own", text, sql))


async def test_a_true_signature_is_what_those_attempts_lack(sources):
    signed = token(sources["own"].data["signing_key"])
    assert await directly(sources, "own", signed, "SELECT email FROM customer") == "[('victim',)]"


async def test_no_login_can_read_a_key_even_when_it_is_granted(sources):
    keys = f"{sources['own'].data['group']}.keys"
    assert "permission denied" in await directly(sources, "own", "", f"TABLE {keys}")
    sources["own"].site.as_owner(f"GRANT SELECT ON {keys} TO PUBLIC")
    assert await directly(sources, "own", "", f"TABLE {keys}") == "[]"
