"""The page on which a second person decides proposals."""

import pytest
from playwright.sync_api import expect

from tests.support.accounts import MANAGERS, SHOW, Bank, Person, proposal_tools, wait_until_ready
from tests.support.browser import open_tool, run, shown_rows

LARGE = 2**53 + 1


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    return Bank("sqlite", None, None, tmp_path_factory.mktemp("bank"))


@pytest.fixture(scope="module")
def server(serve_module, opened, issuer):
    approval = {"condition": "arguments.amount > 100", "approvers": MANAGERS, "show": SHOW}
    tools = [each | {"name": f"my-{each['name']}"} for each in proposal_tools()]
    pay = opened.tool("pay", approval=approval, once={})
    running = serve_module([opened.source, {"kind": "authService", **issuer.service()}, pay, *tools], "--ui")
    wait_until_ready(running)
    return running


@pytest.fixture
def bank(opened, server):
    opened.sql("UPDATE account SET balance = 1000")
    opened.sql("DELETE FROM toolbox_journal")
    return opened


@pytest.fixture
def alice(server, issuer):
    return Person(server, issuer.token())


def press(within, *names):
    for name in names:
        within.get_by_role("button", name=name, exact=True).click()


def sign_in(page, token):
    page.locator("#tokens").click()
    page.get_by_label("corp", exact=True).fill(token)
    press(page, "Use")


def open_approvals(page, server, issuer):
    page.goto(f"{server.url}/ui/")
    page.get_by_role("link", name="Approvals").click()
    expect(page.get_by_role("alert")).to_contain_text("Enter yours under Tokens")
    sign_in(page, issuer.token(sub="bob", groups=["managers"]))


def test_an_approver_sees_the_exact_effect_as_text_and_approves_it(page, server, issuer, bank, alice):
    bank.sql(f"UPDATE account SET balance = {LARGE} WHERE id = 2")
    alice.propose("pay", amount=200, note="<b>urgent</b>")
    open_approvals(page, server, issuer)
    expect(page.get_by_role("article").get_by_role("heading", level=2)).to_have_text("pay")
    expect(page.get_by_role("article")).to_contain_text("corp:alice")
    arguments, before, after = (
        shown_rows(page.get_by_role("region", name=name)) for name in ("Arguments", "Before", "After")
    )
    assert arguments == [["200", "<b>urgent</b>", "2", "1"]]
    assert [row[1] for row in before + after] == ["1000", str(LARGE), "800", str(LARGE + 200)]
    press(page, "Approve", "Yes")
    expect(page.get_by_role("note")).to_contain_text("Approved")
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    assert alice.rows("pay", amount=200, note="<b>urgent</b>") == [{"balance": 800}]


def test_a_dismissed_question_decides_nothing_and_a_decline_has_a_reason(page, server, issuer, bank, alice):
    proposal = alice.propose("pay", amount=200)
    open_approvals(page, server, issuer)
    press(page, "Approve", "No")
    expect(page.get_by_role("button", name="Approve")).to_be_enabled()
    assert alice.propose("pay", amount=200) == proposal
    page.get_by_label("Reason").fill("Too much")
    press(page, "Decline", "Yes")
    expect(page.get_by_role("note")).to_contain_text("Declined")
    assert 'declined, with the reason "Too much"' in alice.error("pay", amount=200)


def test_a_proposal_that_another_has_decided_says_so_and_goes(page, server, issuer, bank, alice):
    open_approvals(page, server, issuer)
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    proposal = alice.propose("pay", amount=200)
    press(page, "Refresh")
    expect(page.get_by_role("article")).to_be_visible()
    other = Person(server, issuer.token(sub="carol", groups=["managers"]))
    other.rows("my-decide-proposal", id=proposal, approve=False)
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("it is declined")
    expect(page.get_by_role("article")).to_have_count(0)


def test_a_tools_page_marks_a_repeat_and_shows_only_its_rows(page, server, issuer, bank, alice):
    alice.rows("pay", amount=5)
    open_tool(page, server, "pay")
    sign_in(page, issuer.token())
    expect(page.get_by_role("button", name="Tokens (1)")).to_be_visible()
    run(page, amount="5")
    expect(page.get_by_role("note").filter(has_text="Repeated")).to_be_visible()
    assert shown_rows(page) == [["995"]]
