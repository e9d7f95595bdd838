"""`steps`, `confirm.show`, `once` and `approval`, on each engine that has them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.accounts import (
    ENGINES,
    MANAGERS,
    PARAMETERS,
    SHOW,
    TRANSFER,
    Bank,
    Person,
    proposal_tools,
    signed,
    wait_until_ready,
)
from tests.support.definitions import parameter
from tests.support.guarded import JSON_LOGS, audit_records, call, policy, settings
from tests.support.relay import Relay
from tests.support.server import config_text, run_command
from tests.support.waiting import eventually
from tests.support.wire import HANDSHAKE, STATELESS, TOOLBOX, Wire, texts

REPLAYED = "toolbox-operator.dev/replayed"
CONFIRM = {"message": "Pay {{.amount}}?", "show": SHOW}
OVER_100 = {"condition": "arguments.amount > 100", "approvers": MANAGERS}
READ_THEN_WRITE = [
    {"name": "was", "statement": "SELECT balance, ssn FROM account WHERE id = ?", "parameters": ["id"]},
    {"statement": "INSERT INTO ledger VALUES (0, 0, ?, 'copy')", "parameters": ["was.balance"]},
]
ID = [parameter("id", "integer")]
MASK = {"maskColumns": ["ssn", "note"], "targets": [{"tools": ["approved", "masked", "laundered"]}]}


def catalog(bank, issuer):
    laundered = {"statement": "SELECT concat(?, '') AS x", "parameters": ["was.ssn"]}
    if bank.engine == "postgres":
        laundered["statement"] = "SELECT ?::text AS x"
    secure = [*PARAMETERS[:3], parameter("note", secure=True)]
    return [
        bank.source,
        {"kind": "authService", **issuer.service()},
        settings(stateKey="kept", screening=[MASK | {"exempt": [{"groups": ["auditors"]}]}]),
        policy(
            "cap",
            {"effect": "deny", "targets": [{"tools": ["approved"]}], "condition": "claims.sub == 'eve'"},
        ),
        bank.tool("transfer"),
        bank.tool("bounded", limits={"maxAffectedRows": 2}),
        bank.tool("roomy", limits={"maxAffectedRows": 3}),
        bank.tool("copy", READ_THEN_WRITE, ID),
        bank.tool("laundered", [READ_THEN_WRITE[0], laundered], ID),
        bank.tool("shown", confirm=CONFIRM),
        bank.tool("masked", confirm=CONFIRM),
        bank.tool("once", once={}),
        bank.tool("secure", parameters=secure, once={}),
        bank.tool("plain", "UPDATE account SET balance = balance + 1 WHERE id = ?", ID, once={}),
        bank.tool("approved", approval=OVER_100 | {"show": SHOW}),
        bank.tool("all", confirm=CONFIRM, once={}, approval=OVER_100, limits={"maxAffectedRows": 3}),
        *proposal_tools(),
    ]


@pytest.fixture(scope="module", params=ENGINES)
def opened(request, postgres, mysql, tmp_path_factory):
    return Bank(request.param, postgres, mysql, tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def server(serve_module, opened, issuer):
    running = serve_module(catalog(opened, issuer), *JSON_LOGS)
    wait_until_ready(running)
    yield running
    running.stop()


@pytest.fixture
def bank(opened, server):
    for statement in "UPDATE account SET balance = 1000", "DELETE FROM ledger", "DELETE FROM toolbox_journal":
        opened.sql(statement)
    return opened


@pytest.fixture
def alice(server, issuer):
    return Person(server, issuer.token())


@pytest.fixture
def boss(server, issuer):
    return Person(server, issuer.token(sub="bob", groups=["managers"]))


def last_record(server, **fields):
    def find():
        return [each for each in audit_records(server.logs()) if fields.items() <= each.items()]

    return eventually(find)[-1]


# Steps


def test_steps_are_committed_together_and_the_last_gives_the_result(bank, server, alice):
    assert alice.rows("transfer", amount=10) == [{"balance": 990}]
    assert bank.balances() == [990, 1010, 1000]
    written = last_record(server, name="transfer", outcome="ok")["writes"]
    assert [table.rpartition(".")[2] for table in written] == ["account", "ledger"]


@pytest.mark.parametrize(
    ("tool", "arguments", "message"),
    [
        ("transfer", {"amount": 2000}, "There is too little money. Nothing was stored."),
        ("transfer", {"amount": 1, "payee": 9}, "step 2 changed 0 rows, and expects 1. Nothing was stored."),
        ("transfer", {"amount": -2000}, "unable to execute query"),
        ("bounded", {"amount": 1}, "it would have changed 3 rows, but maxAffectedRows is 2"),
        ("copy", {"id": 9}, "step 1 returned 0 rows, and expects 1"),
    ],
)
def test_a_step_that_fails_undoes_the_others(bank, alice, tool, arguments, message):
    assert message in alice.error(tool, **arguments)
    assert (bank.balances(), bank.sql("SELECT * FROM ledger")) == ([1000] * 3, [])
    assert alice.rows("roomy", amount=1) == [{"balance": 999}]


def test_a_later_step_takes_a_column_of_a_named_one_but_cannot_unmask_it(bank, alice):
    alice.rows("copy", id=2)
    assert bank.sql("SELECT amount FROM ledger") == [["1000"]]
    assert "was.ssn is masked for you" in alice.error("laundered", id=1)


def test_transfers_in_opposite_directions_all_succeed(bank, server, issuer):
    def pay(n):
        return Person(server, issuer.token()).rows("transfer", amount=1, payer=1 + n % 2, payee=2 - n % 2)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(pay, range(6)))
    assert bank.balances() == [1000] * 3


# confirm.show


@pytest.mark.parametrize("version", [HANDSHAKE, STATELESS])
def test_the_person_sees_the_effect_and_only_that_is_committed(bank, server, version):
    person = Person(server, version=version)
    assert "did not confirm" in person.error("shown", amount=10, answer="decline")
    assert person.question.splitlines() == [
        *("Pay 10?", "", "Before:"),
        *('{"id":1,"balance":1000,"code":"111-11-1111"}', '{"id":2,"balance":1000,"code":"222-22-2222"}'),
        "After:",
        *('{"id":1,"balance":990,"code":"111-11-1111"}', '{"id":2,"balance":1010,"code":"222-22-2222"}'),
        "Rows changed: 3",
    ]
    # The rival's write would wait for ever if a lock were held.
    error = person.error("shown", amount=10, meanwhile=lambda: bank.sql("UPDATE account SET balance = 500"))
    assert "the rows have changed since the person was shown them, so nothing was stored" in error
    assert bank.balances() == [500] * 3
    person.rows("shown", amount=10, meanwhile=lambda: bank.sql("UPDATE account SET balance = 7 WHERE id = 3"))
    assert bank.balances() == [490, 510, 7]


def test_the_question_is_masked_as_a_result_is(bank, alice):
    alice.rows("masked", amount=10)
    assert '"code":"[masked]"' in alice.question
    assert "111-11" not in alice.question


# once


def test_a_repeat_gets_the_first_result_and_says_so(bank, server, alice, boss):
    first, again = alice.call("once", amount=10), alice.call("once", amount=10)
    assert REPLAYED not in first["_meta"]
    assert again["_meta"][REPLAYED] is True
    assert texts(again)[0] == texts(first)[0]
    assert json.loads(texts(again)[1])["replayed"] is True
    assert bank.balances() == [990, 1010, 1000]
    [[entry]] = bank.sql("SELECT id FROM toolbox_journal")
    assert last_record(server, replayed=entry)["outcome"] == "ok"
    alice.rows("once", amount=11)
    boss.rows("once", amount=10)
    assert bank.balances() == [969, 1031, 1000]


def test_a_repeat_is_replayed_even_though_its_steps_would_now_fail(bank, alice):
    alice.rows("once", amount=1000)
    assert alice.call("once", amount=1000)["_meta"][REPLAYED]
    assert "too little" in alice.error("once", amount=999)


def test_equal_calls_at_the_same_moment_are_applied_once(bank, server, issuer):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: Person(server, issuer.token()).call("plain", id=1), range(6)))
    assert [result.get("isError") for result in results] == [None] * 6
    assert sum(REPLAYED in result["_meta"] for result in results) == 5
    assert bank.balances() == [1001, 1000, 1000]


def test_after_its_time_the_same_call_is_a_new_one_and_the_journal_keeps_both(bank, alice):
    alice.rows("once", amount=10)
    bank.sql("UPDATE toolbox_journal SET expires_at = created_at")
    assert alice.rows("once", amount=10) == [{"balance": 980}]
    assert bank.sql("SELECT state, caller FROM toolbox_journal") == [["done", "corp:alice"]] * 2


def test_callers_who_cannot_be_told_apart_are_refused(bank, server, issuer):
    for tool, arguments in ("once", {"amount": 1}), ("approved", {"amount": 1}), ("list-proposals", {}):
        assert call(server, tool, **arguments).status_code == 401
    assert call(server, "once", signed(issuer.token(sub=None)), amount=1).status_code in (401, 403)
    assert bank.balances() == [1000] * 3


def test_the_journal_holds_no_secure_value(bank, server, issuer):
    wire = Wire(f"{server.url}/mcp", STATELESS, TOOLBOX, signed(issuer.token()))
    for note in "swordfish", "marlin":
        result = wire.result(
            "tools/call", name="secure", arguments={"amount": 1}, secureArguments={"note": note}
        )
        assert REPLAYED not in result["_meta"]
    assert bank.balances()[0] == 998
    assert "swordfish" not in str(bank.sql("SELECT * FROM toolbox_journal"))


def test_nothing_is_committed_if_the_journal_cannot_be_written(bank, alice):
    bank.sql("ALTER TABLE toolbox_journal RENAME TO gone")
    try:
        assert alice.error("once", amount=10)
        assert bank.balances() == [1000] * 3
    finally:
        bank.sql("DROP TABLE IF EXISTS toolbox_journal")
        bank.sql("ALTER TABLE gone RENAME TO toolbox_journal")


def test_an_entry_in_a_newer_format_is_neither_replayed_nor_repeated(bank, alice):
    alice.rows("once", amount=10)
    bank.sql("UPDATE toolbox_journal SET format = 2")
    assert "format 2" in alice.error("once", amount=10)
    assert bank.balances()[0] == 990


@pytest.fixture
def relayed(serve, bank, issuer):
    with Relay(int(bank.source["port"])) as relay:
        source = bank.source | {"port": relay.port, "tls": {"mode": "disable"}, "checkInterval": "never"}
        add = "UPDATE account SET balance = balance + 1 WHERE id = ?"
        tools = [bank.tool("once", add, ID, once={}), bank.tool("bare", add, ID)]
        server = serve([source, {"kind": "authService", **issuer.service()}, *tools])
        wait_until_ready(server)
        yield relay, Person(server, issuer.token())


@pytest.mark.parametrize("opened", ENGINES[:2], indirect=True)
def test_once_adds_one_round_trip_and_makes_a_retry_after_a_lost_commit_safe(bank, relayed):
    relay, alice = relayed

    def round_trips(tool, account):
        before = relay.flights
        alice.rows(tool, id=account)
        return relay.flights - before

    # The fewest, since a call may also open or ping its connection.
    bare, once = (min(round_trips(tool, account) for account in (2, 3, 4, 5)) for tool in ("bare", "once"))
    assert 0 < once <= bare + 1
    relay.cut_at = b"COMMIT"
    assert "It is safe to call again" in alice.error("once", id=1)
    relay.cut_at = None
    assert alice.call("once", id=1)["_meta"][REPLAYED]
    assert bank.balances()[0] == 1001


# approval


def test_a_large_call_waits_for_a_second_person_and_runs_when_called_again(bank, server, alice, boss):
    alice.rows("approved", amount=100)
    proposal = alice.propose("approved", amount=200, note="rent")
    assert alice.propose("approved", amount=200, note="rent") == proposal
    assert last_record(server, proposal=proposal)["outcome"] == "awaiting_approval"
    [listed] = boss.rows("list-proposals")
    assert listed.pop("expiresAt") > listed.pop("proposedAt")
    assert listed == {
        "id": proposal,
        "tool": "approved",
        "caller": "corp:alice",
        "arguments": {"amount": 200, "note": "[masked]", "payee": 2, "payer": 1},
        "before": [
            {"id": 1, "balance": 900, "code": "[masked]"},
            {"id": 2, "balance": 1100, "code": "[masked]"},
        ],
        "after": [
            {"id": 1, "balance": 700, "code": "[masked]"},
            {"id": 2, "balance": 1300, "code": "[masked]"},
        ],
        "rowsChanged": 3,
    }
    assert "did not confirm" in boss.error("decide-proposal", id=proposal, approve=True, answer="decline")
    assert boss.rows("decide-proposal", id=proposal, approve=True) == [{"id": proposal, "state": "approved"}]
    assert boss.question.startswith('Approve this proposal?\n\nCaller: "corp:alice"\nTool: approved\n')
    assert '"balance":700' in boss.question
    assert "111-11" not in boss.question
    assert (bank.balances(), boss.rows("list-proposals")) == ([900, 1100, 1000], [])
    assert alice.rows("approved", amount=200, note="rent") == [{"balance": 700}]
    assert last_record(server, proposal=proposal, name="approved", outcome="ok")["decided_by"] == "corp:bob"
    assert alice.propose("approved", amount=200, note="rent") != proposal
    assert bank.balances() == [700, 1300, 1000]


def test_each_approver_has_their_own_masks(bank, server, issuer, alice):
    alice.propose("approved", amount=200)
    [listed] = Person(server, issuer.token(sub="ada", groups=["managers", "auditors"])).rows("list-proposals")
    assert listed["before"][0]["code"] == "111-11-1111"


def test_only_a_named_approver_decides_and_never_their_own(bank, server, issuer, alice, boss):
    theirs, own = alice.propose("approved", amount=200), boss.propose("approved", amount=200)
    stranger = Person(server, issuer.token(sub="sam", groups=["staff"]))
    assert stranger.rows("list-proposals") == []
    assert "no such proposal" in stranger.error("decide-proposal", id=theirs, approve=True)
    assert "no such proposal" in boss.error("decide-proposal", id="x' OR '\0", approve=True)
    assert [each["id"] for each in boss.rows("list-proposals")] == [theirs]
    assert "your own" in boss.error("decide-proposal", id=own, approve=True)
    token = signed(issuer.token(sub="bob", groups=["managers"]))
    assert "cannot ask" in call(server, "decide-proposal", token, id=theirs, approve=True).text
    assert call(server, "approved", signed(issuer.token(sub="eve")), amount=200).status_code == 403
    assert bank.sql("SELECT state FROM toolbox_journal") == [["waiting"]] * 2


def test_a_declined_call_is_told_why_and_cannot_be_decided_again(bank, alice, boss):
    proposal = alice.propose("approved", amount=200)
    boss.rows("decide-proposal", id=proposal, approve=False, reason="[1]")
    assert 'declined, with the reason "[1]"' in alice.error("approved", amount=200)
    assert "it is declined" in boss.error("decide-proposal", id=proposal, approve=True)
    assert bank.balances() == [1000] * 3


def test_an_approval_is_void_once_the_effect_is_another(bank, alice, boss):
    proposal = alice.propose("approved", amount=200)
    boss.rows("decide-proposal", id=proposal, approve=True)
    bank.sql("UPDATE account SET balance = 300")
    assert "its approval is void" in alice.error("approved", amount=200)
    bank.sql("UPDATE account SET balance = 1000")
    assert alice.propose("approved", amount=200) != proposal
    assert bank.balances() == [1000] * 3


def test_a_proposal_lapses_whether_approved_or_not(bank, alice, boss):
    approved, waiting = (alice.propose("approved", amount=amount) for amount in (200, 300))
    boss.rows("decide-proposal", id=approved, approve=True)
    bank.sql("UPDATE toolbox_journal SET expires_at = created_at")
    assert "lapsed" in boss.error("decide-proposal", id=waiting, approve=True)
    assert alice.propose("approved", amount=200) != approved
    assert bank.balances() == [1000] * 3


def test_an_approval_is_used_once_by_calls_at_the_same_moment(bank, server, issuer, alice, boss):
    boss.rows("decide-proposal", id=alice.propose("approved", amount=200), approve=True)
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: Person(server, issuer.token()).call("approved", amount=200), range(4))
    assert sum(not result.get("isError") for result in results) == 1
    assert bank.balances() == [800, 1200, 1000]


def test_all_the_guards_combine(bank, alice, boss):
    proposal = alice.propose("all", amount=200)
    assert "Rows changed: 3" in alice.question
    boss.rows("decide-proposal", id=proposal, approve=True)
    assert alice.rows("all", amount=200) == [{"balance": 800}]
    assert alice.call("all", amount=200)["_meta"][REPLAYED]
    assert alice.question is None
    assert bank.balances() == [800, 1200, 1000]


def test_editing_a_tool_voids_its_proposals_and_a_start_prunes_and_counts(bank, serve, issuer, alice, boss):
    approved = alice.propose("approved", amount=200)
    boss.rows("decide-proposal", id=approved, approve=True)
    alice.propose("approved", amount=300)
    alice.rows("once", amount=1, payer=3, payee=3)
    bank.sql("UPDATE toolbox_journal SET id = '00', created_at = 0, expires_at = 0 WHERE state = 'done'")
    edited = bank.tool("approved", TRANSFER[:3], approval=OVER_100 | {"show": SHOW})
    other = serve([bank.source, {"kind": "authService", **issuer.service()}, edited])
    eventually(lambda: 'source_name="db"} 1' in waiting_metric(other))
    eventually(
        lambda: bank.sql("SELECT state FROM toolbox_journal ORDER BY state") == [["approved"], ["waiting"]]
    )
    assert Person(other, issuer.token()).propose("approved", amount=200) != approved


def waiting_metric(server):
    lines = server.http.get(f"{server.admin_url}/metrics").text.splitlines()
    return " ".join(line for line in lines if line.startswith("toolbox_proposals_waiting"))


def test_the_test_command_runs_the_steps_and_stores_nothing(bank, issuer, tmp_path):
    tests = [
        {"name": "pays", "arguments": {"amount": 200}, "expect": {"rows": [{"balance": 800}]}},
        {"name": "refuses", "arguments": {"amount": 2000}, "expect": {"error": "too little"}},
    ]
    tool = bank.tool("all", confirm=CONFIRM, once={}, approval=OVER_100, tests=tests)
    config = tmp_path / "tools.yaml"
    config.write_text(config_text([bank.source, {"kind": "authService", **issuer.service()}, tool]))
    done = run_command("toolbox-mcp", "test", "--config", str(config))
    assert done.returncode == 0, done.stdout + done.stderr
    assert (bank.balances(), bank.sql("SELECT id FROM toolbox_journal")) == ([1000] * 3, [])
