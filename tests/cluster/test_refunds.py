"""docs/guides/writes.md, followed on two real pods."""

import os
import subprocess
import sys

from playwright.sync_api import expect

from tests.support import guides
from tests.support.browser import chromium, shown_rows
from tests.support.cluster import node_address
from tests.support.issuer import Issuer
from tests.support.programs import ROOT


def blocks(language):
    return [block.strip() for block in guides.blocks(guides.page("writes"), language)]


def apply_example(namespace, database, issuer):
    text = (ROOT / "examples/refunds.yaml").read_text()
    ours = {
        "5432": str(database.port),
        "postgres.databases.svc": database.host,
        "shop_owner": database.user,
        "shopdb": database.name,
        "change-me": database.password,
        "https://login.example.com": issuer.url,
    }
    for theirs, value in ours.items():
        text = text.replace(theirs, value)
    namespace.kubectl("apply", "--filename=-", stdin=text)


def ask_for_refund(url, token):
    command = [sys.executable, "-c", *blocks("python"), url]
    environment = os.environ | {"TOKEN": token, "no_proxy": "*"}
    done = subprocess.run(command, input="yes\n", env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def approve(url, token):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(url.removesuffix("/mcp") + "/ui/#page=approvals")
        page.get_by_role("button", name="Enter a token").click()
        page.get_by_label("Bearer token").fill(token)
        page.get_by_role("button", name="Use").click()
        expect(page.get_by_role("article")).to_contain_text("corp:sam")
        assert shown_rows(page.get_by_role("region", name="Before")) == [["Ada", "400", "0"]]
        assert shown_rows(page.get_by_role("region", name="After")) == [["Ada", "400", "250"]]
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("button", name="Yes").click()
        expect(page.get_by_role("note")).to_contain_text("Approved")


def test_a_large_refund_waits_for_a_manager_and_is_paid_once(namespace, database):
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    database.sql(*blocks("sql"))
    question, waits, paid, replayed = blocks("text")
    with Issuer(node_address()) as issuer:
        apply_example(namespace, database, issuer)
        namespace.wait_ready("tool/refund", "tool/list-proposals", "tool/decide-proposal")
        namespace.wait_rollout("toolbox-default")
        first, second = namespace.pod_urls()
        sam = issuer.token(sub="sam", groups=["support"])

        said = ask_for_refund(first, sam)
        assert question in said and waits in said, said
        approve(second, issuer.token(sub="meg", groups=["managers"]))
        assert database.sql("SELECT count(*) FROM refund") == "0"

        said = ask_for_refund(namespace.url(), sam)
        assert question in said and paid in said and replayed not in said, said
        for pod in first, second:
            said = ask_for_refund(pod, sam)
            assert question not in said and paid in said and replayed in said, said

    assert database.sql("SELECT refunded, ticket FROM payment, refund") == "250|T-1"
    assert database.sql("SELECT state, caller, decided_by FROM toolbox_journal") == "done|corp:sam|corp:meg"
