"""Which guarded writes are refused at load or by their source, and what is particular to an engine."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.accounts import MANAGERS, SHOW, Bank, Person, wait_until_ready
from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import parameter
from tests.support.waiting import eventually

SOURCE = {"kind": "source", "name": "db", "type": "sqlite", "database": "bank.db", "journal": {}}
CORP = {
    "kind": "authService",
    "name": "corp",
    "type": "generic",
    "audience": "a",
    "authorizationServer": "https://a.example",
}
STEP = {"statement": "DELETE FROM ledger WHERE payer = ?", "parameters": ["id"]}
ID = [parameter("id", "integer")]
TOOL = {
    "kind": "tool",
    "name": "t",
    "type": "sqlite-sql",
    "source": "db",
    "description": "T.",
    "parameters": ID,
}
FREE = {"kind": "tool", "name": "t", "source": "db", "description": "T."}


def tool(*steps, **fields):
    return TOOL | {"steps": list(steps or [STEP])} | fields


def approval(**fields):
    return tool(approval={"approvers": MANAGERS, **fields})


def templated(*allowed):
    table = parameter("table", allowedValues=list(allowed))
    return FREE | {
        "type": "sqlite-sql",
        "statement": "SELECT * FROM {{.table}}",
        "templateParameters": [table],
    }


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([tool(statement="SELECT ?")], "set statement or steps, not both"),
        ([tool(STEP, {"statement": "VACUUM"})], "step 2: it must be one query, INSERT, UPDATE or DELETE"),
        ([tool(STEP, {"statement": "COMMIT"})], "step 2: it must be one query"),
        ([tool(STEP, {"statement": "SELECT 1; SELECT 2"})], "make each a step"),
        ([tool(STEP | {"parameters": []})], "step 1 has 1 placeholders, and names 0 parameters"),
        ([tool(STEP | {"parameters": ["later.id"]})], "neither a parameter nor a column of an earlier step"),
        ([tool({"statement": "DELETE FROM ledger"})], "no step takes id"),
        ([tool(STEP | {"expect": {}})], "it expects nothing"),
        ([tool(STEP | {"expect": None})], "expect is blank"),
        ([tool(STEP, {"statement": "SELECT 1", "expect": {"rowsAffected": 1}})], "expect a rowCount"),
        ([tool(templateParameters=[parameter("t")])], "needs SQL that can be checked in advance"),
        ([tool(confirm={"message": "?", "show": STEP})], "confirm.show must only read"),
        ([tool(once=None)], "once is blank"),
        ([tool(once={}), SOURCE | {"journal": None}], "journal is blank"),
        ([tool(once={}), {k: v for k, v in SOURCE.items() if k != "journal"}], "add journal: {table:"),
        ([SOURCE | {"readOnly": True}], "a read-only source cannot write a journal"),
        ([SOURCE | {"type": "duckdb"}], "only PostgreSQL, MySQL and SQLite can have a journal"),
        ([approval(condition="arguments.idd > 1")], "reads idd, which is no parameter"),
        ([approval(approvers=[{"authService": "corp", "groups": None}])], "groups is blank"),
        (
            [SOURCE | {"type": "mssql"}, TOOL | {"type": "mssql-sql", "statement": "SELECT @id", "once": {}}],
            "once needs a journal in the write's own transaction",
        ),
        ([approval(approvers=[{}])], "it names nobody"),
        ([approval(approvers=[{"authService": "crop"}])], 'auth service "crop" does not exist'),
        (
            [approval(approvers=[{"groups": ["a"]}]), CORP | {"name": "other"}],
            "add authService: corp or other",
        ),
        ([FREE | {"type": "sqlite-execute-sql"}], "could read or forge the journal"),
        ([FREE | {"type": "sqlite-query"}], "could read or forge the journal"),
        ([templated(".*")], "could read or forge the journal"),
        (
            [
                {
                    "kind": "tool",
                    "name": "t",
                    "type": "wait",
                    "description": "T.",
                    "timeout": "1s",
                    "confirm": {"message": "?", "show": SHOW},
                }
            ],
            "confirm.show needs a write that can be tried and rolled back",
        ),
    ],
)
def test_a_tool_that_cannot_keep_its_promises_is_invalid_with_the_reason(tmp_path, documents, message):
    by_name = {each["name"]: each for each in (SOURCE, CORP, *documents)}
    catalog = catalog_of(*by_name.values(), folder=tmp_path)
    assert message in " ".join(messages(catalog))
    assert "t" not in catalog.tools


def test_once_is_invalid_where_no_caller_can_have_a_token(tmp_path):
    assert "there is no auth service" in " ".join(
        messages(catalog_of(SOURCE, tool(once={}), folder=tmp_path))
    )


def settled(server, name):
    def status():
        found = server.status()["objects"][name]
        return found["state"] != "pending" and found

    return eventually(status)


def test_a_name_that_the_caller_chooses_cannot_be_the_journal(serve, tmp_path):
    bank = Bank("sqlite", None, None, tmp_path)
    server = serve([bank.source, templated("[A-Za-z_]+")])
    assert server.rows("t", table="ledger") == []
    assert "names the source's journal" in server.error("t", table="Toolbox_Journal")


def test_a_mysql_table_without_transactions_is_never_written(serve, mysql, tmp_path):
    bank = Bank("mysql", None, mysql, tmp_path, "CREATE TABLE plain (id int) ENGINE = MyISAM")
    steps = [STEP, {"statement": "INSERT INTO plain VALUES (1)"}]
    server = serve([bank.source, bank.tool("t", steps, ID)])
    assert "step 2" in server.error("t", id=1)
    assert "the table plain has no transactions" in settled(server, "tool/t")["message"]
    assert bank.sql("SELECT * FROM plain") == []


def test_a_login_that_cannot_create_the_journal_is_given_the_sql(serve, postgres, issuer, tmp_path):
    bank = Bank("postgres", postgres, None, tmp_path, "REVOKE CREATE ON SCHEMA public FROM PUBLIC;")
    bank.sql("CREATE ROLE teller LOGIN PASSWORD 'secret'; GRANT ALL ON account, ledger TO teller")
    source = bank.source | {"user": "teller", "password": "secret", "checkInterval": "1s"}
    server = serve([source, {"kind": "authService", **issuer.service()}, bank.tool("t", once={})])
    assert "the journal cannot be used" in settled(server, "tool/t")["message"]
    [warning] = [each for each in settled(server, "source/db")["warnings"] if "journal" in each]
    bank.sql(f"{warning.partition('on it: ')[2]}; GRANT ALL ON toolbox_journal TO teller")
    eventually(lambda: server.status()["objects"]["tool/t"]["state"] == "ready")
    assert Person(server, issuer.token()).rows("t", amount=1) == [{"balance": 999}]


def test_postgres_steps_take_lists_defer_constraints_and_work_behind_a_pooler(serve, postgres, tmp_path):
    deferred = "ALTER TABLE ledger ADD FOREIGN KEY (payer) REFERENCES account DEFERRABLE INITIALLY DEFERRED;"
    bank = Bank("postgres", postgres, None, tmp_path, deferred)
    steps = [
        {"statement": "INSERT INTO ledger (payer) SELECT unnest(?::int[])", "parameters": ["ids"]},
        {"name": "new", "statement": "INSERT INTO account VALUES (9, 0) RETURNING ARRAY[id, 1] AS ids"},
        {"statement": "SELECT count(*) AS n FROM ledger WHERE payer = ANY (?)", "parameters": ["new.ids"]},
    ]
    with postgres.pgbouncer() as pooler:
        source = bank.source | {"port": pooler.port}
        server = serve([source, bank.tool("t", steps, [parameter("ids", "array", of="integer")])])
        assert "foreign key" in server.error("t", ids=[8])
        assert server.rows("t", ids=[9, 1, 2]) == [{"n": 2}]


TRIGGERS = {
    "postgres": """
        CREATE FUNCTION wipe() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN UPDATE account SET balance = 0; RETURN NULL; END';
        CREATE TRIGGER wipe AFTER INSERT ON ledger FOR EACH ROW EXECUTE FUNCTION wipe();
    """,
    "mysql": "CREATE TRIGGER wipe AFTER INSERT ON ledger FOR EACH ROW UPDATE account SET balance = 0",
    "sqlite": "CREATE TRIGGER wipe AFTER INSERT ON ledger BEGIN UPDATE account SET balance = 0; END;",
}


@pytest.mark.parametrize("engine", TRIGGERS)
def test_a_trigger_counts_towards_the_limit_but_not_towards_what_a_step_expects(
    serve, postgres, mysql, tmp_path, engine
):
    bank = Bank(engine, postgres, mysql, tmp_path, TRIGGERS[engine])
    steps = [STEP, {"statement": "INSERT INTO ledger (payer) VALUES (1)", "expect": {"rowsAffected": 1}}]
    tools = [bank.tool(f"at-most-{n}", steps, ID, limits={"maxAffectedRows": n}) for n in (3, 4)]
    server = serve([bank.source, *tools])
    assert "it would have changed 4 rows" in server.error("at-most-3", id=1)
    assert bank.balances() == [1000] * 3
    server.rows("at-most-4", id=1)
    assert bank.balances() == [0] * 3


def test_the_journal_needs_no_policy_where_claims_are_settings(serve, postgres, issuer, tmp_path):
    bank = Bank("postgres", postgres, None, tmp_path)
    bank.sql("""
        CREATE ROLE clerk LOGIN PASSWORD 'secret';
        GRANT CREATE ON SCHEMA public TO clerk; GRANT ALL ON account TO clerk;
        ALTER TABLE account ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON account USING (id = current_setting('app.account')::int);
    """)
    settings = [{"setting": "app.account", "claim": "account"}]
    source = bank.source | {"user": "clerk", "password": "secret", "claimSettings": settings}
    fee = bank.tool("fee", "UPDATE account SET balance = balance - 1", [], once={})
    server = serve([source, {"kind": "authService", **issuer.service()}, fee])
    for account in 1, 1, 2:
        Person(server, issuer.token(account=account)).rows("fee")
    assert bank.balances() == [999, 999, 1000]


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_a_step_may_lock_what_it_reads_even_under_a_limit(serve, postgres, mysql, tmp_path, engine):
    bank = Bank(engine, postgres, mysql, tmp_path)
    steps = [
        {"name": "was", "statement": "SELECT balance - 1 AS n FROM account WHERE id = 1 FOR UPDATE"},
        {"statement": "UPDATE account SET balance = ? WHERE id = 1", "parameters": ["was.n"]},
    ]
    server = serve([bank.source, bank.tool("t", steps, [], limits={"maxAffectedRows": 1})])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: server.rows("t"), range(12)))
    assert bank.balances()[0] == 988


@pytest.mark.parametrize("engine", ["postgres", "mysql"])
def test_the_query_that_is_shown_may_lock_its_rows(serve, postgres, mysql, tmp_path, engine):
    bank = Bank(engine, postgres, mysql, tmp_path)
    show = {"statement": "SELECT balance FROM account WHERE id = 1 FOR UPDATE"}
    fee = "UPDATE account SET balance = balance - 1 WHERE id = 1"
    server = serve([bank.source, bank.tool("fee", fee, [], confirm={"message": "Pay?", "show": show})])
    person = Person(server)
    person.rows("fee")
    assert '{"balance":999}' in person.question
    assert bank.balances()[0] == 999


def test_a_retry_that_spells_a_number_differently_is_a_repeat(serve, issuer, tmp_path):
    bank = Bank("sqlite", None, None, tmp_path)
    pay = bank.tool("pay", "INSERT INTO ledger (note) VALUES (?)", [parameter("order", "map")], once={})
    alice = Person(serve([bank.source, {"kind": "authService", **issuer.service()}, pay]), issuer.token())
    for amount in 20, 20.0, 20.5, "20", 1, True, 10**30, 10**30 + 1:
        alice.rows("pay", order={"lines": [{"amount": amount}]})
    assert bank.sql("SELECT count(*) FROM ledger") == [["7"]]


def test_mysql_takes_back_the_values_of_a_named_step(serve, mysql, tmp_path):
    columns = "at timestamp NULL, sum decimal(30, 10)"
    script = f"CREATE TABLE a ({columns}); CREATE TABLE b ({columns});"
    script += "INSERT INTO a VALUES ('2020-01-02 03:04:05', 12345678901234567890.0123456789)"
    bank = Bank("mysql", None, mysql, tmp_path, script)
    steps = [
        {"name": "a", "statement": "SELECT CAST(at AS DATETIME) AS at, sum FROM a"},
        {"statement": "INSERT INTO b VALUES (?, ?)", "parameters": ["a.at", "a.sum"]},
    ]
    serve([bank.source, bank.tool("t", steps, [])]).rows("t")
    assert bank.sql("SELECT * FROM b") == bank.sql("SELECT * FROM a")


@pytest.mark.parametrize("engine", TRIGGERS)
def test_the_drift_check_names_the_step_that_a_migration_broke(serve, postgres, mysql, tmp_path, engine):
    bank = Bank(engine, postgres, mysql, tmp_path)
    step = {"statement": "UPDATE ledger SET note = 'seen'"}
    tools = [
        bank.tool("steps", [STEP, step], ID),
        bank.tool(
            "show", [STEP], ID, confirm={"message": "?", "show": {"statement": "SELECT note FROM ledger"}}
        ),
    ]
    server = serve([bank.source | {"checkInterval": "1s"}, *tools])
    wait_until_ready(server)
    bank.sql("ALTER TABLE ledger DROP COLUMN note")
    eventually(lambda: settled(server, "tool/steps")["message"].startswith("step 2: "))
    eventually(lambda: settled(server, "tool/show")["message"].startswith("confirm.show: "))
