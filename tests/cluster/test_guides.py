"""The guides that need a cluster work as they are written. test_releases.py follows the one on installing."""

import pytest
from playwright.sync_api import expect

from tests.support import guides
from tests.support.browser import chromium, shown_rows
from tests.support.cluster import Namespace, kubectl, node_address
from tests.support.issuer import Issuer
from tests.support.waiting import eventually


@pytest.fixture
def own_namespaces():
    """Frees the names that a guide uses, before and after. It fails on any cluster but the tests' own."""
    names = []

    def claim(*more):
        kubectl("delete", "namespace", *more, "--ignore-not-found")
        names.extend(more)

    yield claim
    kubectl("delete", "namespace", *names, "--ignore-not-found", "--wait=false")


@pytest.fixture
def provider():
    with Issuer(node_address()) as running:
        yield running


def create_tables(text, database):
    """Returns what to put in place of the made-up address and password."""
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    database.sql(*guides.blocks(text, "sql"))
    return {"postgres.databases.svc": database.host, "5432": database.port, "change-me": database.password}


@pytest.mark.parametrize(
    ("guide", "its_namespace"),
    [
        ("tutorial", "tutorial"),
        ("production", "hotels"),
        ("operations", "operations"),
        ("migrating", "migrated"),
    ],
)
def test_a_guides_commands_print_what_it_shows(guide, its_namespace, own_namespaces, tmp_path):
    own_namespaces(its_namespace)
    guides.follow(guides.page(guide), tmp_path)


def test_the_private_columns_are_proved_and_deployed(own_namespaces, database, tmp_path):
    own_namespaces("databases", "shop")
    text = guides.page("private-columns")
    ours = create_tables(text, database) | {"shop_owner": database.user, "=localhost": f"={database.host}"}
    ours |= {f"{key}: shop\n": f"{key}: {database.name}\n" for key in ("database", "dbname")}
    guides.follow(guides.replaced(text, ours), tmp_path)


def test_a_customer_and_an_analyst_get_their_own_rows(
    own_namespaces, database, provider, tmp_path, monkeypatch
):
    own_namespaces("rentals")
    text = guides.page("rows")
    ours = {"pagila_owner": database.user, "pagila": database.name, "https://login.example.com": provider.url}
    guides.edit_example("rows.yaml", tmp_path, create_tables(text, database) | ours)
    monkeypatch.setenv("CUSTOMER_TOKEN", provider.token(customer=1, groups=["customers"]))
    monkeypatch.setenv("ANALYST_TOKEN", provider.token(store=2, groups=["analysts"]))

    guides.follow(text, tmp_path)

    left = "SELECT polname FROM pg_policy UNION SELECT relname FROM pg_class WHERE relrowsecurity"
    eventually(lambda: not database.sql(left), timeout=60, interval=0.3)


def approve(url, token):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{url}/ui/#page=approvals")
        page.get_by_role("button", name="Enter a token").click()
        page.get_by_label("Bearer token").fill(token)
        page.get_by_role("button", name="Use").click()
        expect(page.get_by_role("article")).to_contain_text("corp:sam")
        assert shown_rows(page.get_by_role("region", name="Before")) == [["Ada", "400", "0"]]
        assert shown_rows(page.get_by_role("region", name="After")) == [["Ada", "400", "250"]]
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("button", name="Yes").click()
        expect(page.get_by_role("note")).to_contain_text("Approved")


def test_a_large_refund_waits_for_a_manager_and_is_paid_once(
    own_namespaces, database, provider, tmp_path, monkeypatch
):
    own_namespaces("refunds")
    refunds, text = Namespace("refunds"), guides.page("writes")
    ours = {"shop_owner": database.user, "shopdb": database.name, "https://login.example.com": provider.url}
    guides.edit_example("refunds.yaml", tmp_path, create_tables(text, database) | ours)
    monkeypatch.setenv("TOKEN", provider.token(sub="sam", groups=["support"]))
    monkeypatch.setenv("no_proxy", "*")

    def as_the_manager(url):
        approve(url, provider.token(sub="meg", groups=["managers"]))
        assert database.sql("SELECT count(*) FROM refund") == "0"

    *_, paid, repeated = guides.follow(text, tmp_path, by_hand={"4. Approve it": as_the_manager})
    assert "Go on?" in paid and "replayed" not in paid
    assert "Go on?" not in repeated

    refunds.wait_rollout("toolbox-default")
    first, second = refunds.pod_urls()
    for pod in first, second:
        assert "replayed" in guides.run(f"python refund.py {pod}", tmp_path)
    assert database.sql("SELECT refunded, ticket FROM payment, refund") == "250|T-1"
    assert database.sql("SELECT state, caller, decided_by FROM toolbox_journal") == "done|corp:sam|corp:meg"
