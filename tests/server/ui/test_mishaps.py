"""What the page says and does when a click, a reply, a value or a tool goes wrong."""

import json
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_tool, run, shown_rows
from tests.support.cluster_objects import custom, toolbox
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.importing import PREVIEW
from tests.support.issuer import Issuer
from tests.support.server import config_text

ASKING = [MEMORY, sqlite_tool("asking", confirm={"message": "Sure?"})]


def execute(database, sql):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(sql).fetchall()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("mishaps") / "notes.db"
    execute(path, "CREATE TABLE notes (text TEXT)")
    execute(path, "CREATE TABLE guests (name TEXT)")
    return path


@pytest.fixture(scope="module")
def desk(serve_module, database):
    numbers = [
        parameter("whole", "integer", default=1),
        parameter("real", "float", default=1),
        parameter("several", "array", of="float", default=[1]),
    ]
    documents = [
        MEMORY,
        {"kind": "source", "name": "notes", "type": "sqlite", "database": str(database)},
        sqlite_tool("note", "INSERT INTO notes VALUES (?) RETURNING text", parameter("text"), on="notes"),
        sqlite_tool("greet", "SELECT ?", parameter("name")),
        sqlite_tool("numbers", "SELECT ?, ?, ?", *numbers),
        *(sqlite_tool(f"sound_{number}") for number in range(300)),
        sqlite_tool("z_rejected", "SELECT * FROM missing"),
        sqlite_tool("z_invalid", paramters=[]),
        {"kind": "group", "name": "found", "discovery": "search", "tools": ["greet", "z_rejected"]},
    ]
    return serve_module(documents, "--ui")


@pytest.fixture(scope="module")
def provider():
    with Issuer() as started:
        yield started


@pytest.fixture(scope="module")
def preview(serve_module, database, provider):
    fields = {"type": "sqlite-sql", "source": "db", "description": "A tool."}
    tests = [{"name": "has nobody", "claims": {"sub": "ada", "groups": ["staff"]}, "expect": {"rowCount": 0}}]
    count = [parameter("count", "integer")]
    rules = [
        {"name": "staff", "effect": "allow", "subjects": [{"groups": ["staff"]}]},
        {"name": "no-pay", "effect": "deny", "targets": [{"tools": ["pay"]}]},
        {
            "name": "few",
            "effect": "deny",
            "targets": [{"tools": ["take"]}],
            "condition": "arguments.count > 9",
        },
    ]
    objects = [
        toolbox(),
        custom("Source", "db", type="sqlite", database=database.name, readOnly=True),
        custom("AuthService", "corp", type="generic", authorizationServer=provider.url, audience="tools"),
        custom("AccessPolicy", "house", rules=rules),
        custom("Tool", "guests", **fields, statement="SELECT name FROM guests", tests=tests),
        custom("Tool", "pay", **fields, statement="SELECT 1"),
        custom("Tool", "take", **fields, statement="SELECT ?", parameters=count),
    ]
    (manifest := database.with_name("all.yaml")).write_text(config_text(objects))
    return serve_module(None, "-f", manifest, command=PREVIEW, folder=database.parent)


def describe(page, name, button="Use"):
    page.get_by_role("banner").get_by_role("button", name="Caller").click()
    page.get_by_label("Claims").fill(json.dumps({"sub": name, "groups": ["staff"]}))
    page.get_by_role("dialog").get_by_role("button", name=button).click()


def test_a_double_click_or_a_held_key_makes_one_call(page, desk, database):
    open_tool(page, desk, "note")
    run(page, text="clicked")
    assert shown_rows(page) == [["clicked"]]
    # The pointer is still on Run. This is the second half of a double click.
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_label("text", exact=True).fill("held")
    page.keyboard.down("Enter")
    expect(page.get_by_role("cell")).to_have_text("held")
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    run(page, text="last")
    expect(page.get_by_role("cell")).to_have_text("last")
    assert execute(database, "SELECT text FROM notes WHERE text != 'lost'") == [
        ("clicked",),
        ("held",),
        ("last",),
    ]


@pytest.mark.parametrize("proxy_says", [None, "<h1>Gateway Timeout</h1>", '{"status": 504}'])
def test_a_write_whose_reply_is_lost_is_said_to_have_perhaps_run(page, desk, proxy_says):
    def lose_reply(route):
        assert route.fetch().ok
        return route.fulfill(status=504, body=proxy_says) if proxy_says else route.abort()

    open_tool(page, desk, "note")
    page.route("**/mcp", lose_reply)
    run(page, text="lost")
    expect(page.get_by_role("alert")).to_contain_text("The write may have run")
    expect(page.get_by_role("alert")).not_to_contain_text("undefined")


def test_a_called_tools_error_is_not_put_at_a_field_of_call_tool(page, desk):
    page.goto(f"{desk.url}/ui/#toolset=found&tool=call_tool")
    run(page, name="greet")
    expect(page.get_by_role("alert")).to_contain_text('greet refused the callparameter "name" is required')
    expect(page.locator("[aria-invalid]")).to_have_count(0)


def test_a_number_that_is_too_large_is_marked_at_its_field(page, desk):
    open_tool(page, desk, "numbers")
    for name, value, words in (
        ("whole", str(2**63), "64 bits"),
        ("real", "1e400", "must be between"),
        ("several", "[1, -1e400]", "must be between"),
    ):
        run(page, **{name: value})
        field = page.get_by_label(name, exact=True)
        expect(page.locator(".field", has=field)).to_contain_text(words)
        expect(field).to_have_attribute("aria-invalid", "true")
        field.clear()


def test_faults_come_first_and_are_counted_among_many_tools_and_behind_a_search(page, desk):
    page.goto(f"{desk.url}/ui/")
    catalog = page.get_by_role("navigation")
    expect(catalog).to_contain_text("2 failing")
    assert sorted(catalog.locator("a b").all_text_contents()[1:3]) == ["z_invalid", "z_rejected"]
    page.get_by_label("Toolset").select_option("found")
    expect(catalog.locator("a b")).to_have_text(["Overview", "z_rejected", "find_tools", "call_tool"])
    expect(catalog).to_contain_text("1 failing")
    catalog.get_by_role("link", name="z_rejected").click()
    expect(page.get_by_role("alert").first).to_contain_text("no such table: missing")


def test_a_question_accepted_after_a_restart_says_what_to_do(page, serve):
    asking, restarted = serve(ASKING, "--ui"), serve(ASKING, "--ui")
    open_tool(page, asking, "asking")
    run(page)
    expect(page.get_by_role("dialog")).to_be_visible()

    def to_new_process(route):
        headers = route.request.headers | {"origin": restarted.url}
        route.fulfill(response=route.fetch(url=f"{restarted.url}/mcp", headers=headers))

    page.route("**/mcp", to_new_process)
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("Run the tool again to be asked afresh")


def test_an_author_is_told_which_rule_refuses_them_and_who_they_are(page, preview):
    page.goto(f"{preview.url}/ui/")
    expect(page.get_by_role("main")).to_contain_text("You are calling as anonymous.")
    expect(page.get_by_role("main")).to_contain_text("No allow rule gives you guests, take.")
    expect(page.get_by_role("button", name="Describe a caller")).to_be_visible()
    describe(page, "ada")
    expect(page.get_by_role("banner")).to_contain_text("Caller: corp:ada")
    describe(page, "bob", "Cancel")
    page.get_by_role("button", name="Caller: corp:ada").click()
    assert "ada" in page.get_by_label("Claims").input_value()

    page.goto(f"{preview.url}/ui/#tool=pay")
    expect(page.get_by_role("main")).to_contain_text("house/no-pay denies you pay.")
    open_tool(page, preview, "take")
    run(page, count="10")
    expect(page.get_by_role("alert")).to_contain_text("house/few, and you are calling as corp:ada.")


def test_nobody_but_a_previews_author_is_told_the_rules(preview):
    proxied = preview.http.get(f"{preview.url}/ui/health", headers={"x-forwarded-for": "192.0.2.1"})
    assert proxied.json()["preview"] is None
    refusal = preview.post("tools/call", {"name": "pay"}).text
    assert "access policy does not allow" in refusal
    assert "no-pay" not in refusal


def test_outcomes_of_tests_are_stale_once_the_database_rejects_the_tool(page, preview, database):
    page.goto(f"{preview.url}/ui/#tool=guests")
    describe(page, "ada")
    page.get_by_role("button", name="Run tests").click()
    tests = page.get_by_role("region", name="Tests")
    expect(tests.locator(".badge.ready")).to_have_text("passed")
    execute(database, "ALTER TABLE guests RENAME COLUMN name TO surname")
    run(page)
    expect(page.get_by_text("Failing", exact=True)).to_be_visible()
    expect(tests.get_by_role("note")).to_contain_text("Stale")
    expect(tests.locator(".badge")).to_have_text("passed earlier")
