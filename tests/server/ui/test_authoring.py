"""What the page tells an author while files, callers and servers change under it."""

import json
import signal

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_tool, run, shown_rows
from tests.support.cluster_objects import custom, toolbox
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.engines import sources_with_items, sql_tool
from tests.support.importing import PREVIEW
from tests.support.server import config_text, run_command

BIG = 1234567890123456789
ENGINES = ("postgres", "mysql", "sqlite")
AMOUNTS = ["-5.00", "3.00", "-20.00", "0.25", "0.50"]
ADA = {"sub": "system:serviceaccount:shop:ada"}


@pytest.fixture(autouse=True)
def short_polls(page):
    page.add_init_script("const wait = setTimeout; setTimeout = (then, ms) => wait(then, Math.min(ms, 400))")


@pytest.fixture(scope="module")
def shop(serve_module, postgres, mysql, tmp_path_factory):
    values = ", ".join(f"('{amount}')" for amount in AMOUNTS)
    scripts = {
        engine: f"CREATE TABLE sums (amount {type}); INSERT INTO sums VALUES {values};"
        for engine, type in zip(ENGINES, ("numeric(6, 2)", "decimal(6, 2)", "text"), strict=True)
    }
    documents = [MEMORY, *sources_with_items(postgres, mysql, tmp_path_factory.mktemp("shop"), **scripts)[:3]]
    for engine in ENGINES:
        restock = f"UPDATE items SET stock = stock + 1 WHERE id <= {'$1' if engine == 'postgres' else '?'}"
        asked = {"parameters": [parameter("last", "integer")], "confirm": {"message": "Restock?"}}
        documents += [
            sql_tool(engine, f"{engine}_sums", "SELECT amount FROM sums"),
            sql_tool(engine, f"{engine}_restock", restock, **asked),
        ]
    ruled = [
        parameter("count", "integer", minValue=1, maxValue=10, default=5),
        parameter("ids", "array", of="integer", default=[1]),
        parameter("code", allowedValues=["[a-z]+"], default="a"),
        parameter("flags", "array", of="boolean", required=False),
    ]
    large = parameter("id", "integer", default=BIG, minValue=BIG, maxValue=BIG + 2)
    free = [parameter("share", "float"), parameter("text"), parameter("key", secure=True)]
    documents += [
        sqlite_tool("ruled", "SELECT ?, ?, ?, ?", *ruled),
        sqlite_tool("large", "SELECT ?", large),
        sqlite_tool("free", "SELECT ?, ?, ?", *free),
        *(sqlite_tool(f"many_{number:02}", description="Not quite zebra.") for number in range(30)),
        sqlite_tool("a_zebra"),
        sqlite_tool("zebra"),
    ]
    return serve_module(documents, "--ui")


@pytest.fixture(scope="module")
def edited(serve_module):
    return serve_module([MEMORY], "--ui")


def manifests(**spelling):
    fields = {"type": "sqlite-sql", "source": "db", "description": "A tool."}
    user = [parameter("user", authServices=[{"name": "pods", "field": "sub"}])]
    tests = [
        {"name": "knows ada", "claims": ADA, "expect": {"rows": [{"who": ADA["sub"]}]}},
        {"name": "is wrong", "claims": ADA, "expect": {"rows": [{"who": BIG}]}},
    ]
    rule = {"effect": "deny", "subjects": [{"serviceAccounts": ["shop/bob"]}], "targets": [{"tools": ["me"]}]}
    return config_text(
        [
            toolbox(access="Open"),
            custom("Source", "db", type="sqlite", database=":memory:"),
            custom("AuthService", "pods", type="kubernetes"),
            custom("AccessPolicy", "no-bob", rules=[rule]),
            custom("Tool", "me", **fields, statement="SELECT ? AS who", parameters=user, tests=tests),
            custom("Tool", "one", **fields, statement="SELECT 1", **spelling),
            custom("Toolset", "desk", tools=["me", "one"]),
        ]
    )


@pytest.fixture(scope="module")
def preview(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    (folder / "all.yaml").write_text(manifests())
    return serve_module(None, "-f", folder / "all.yaml", command=PREVIEW, folder=folder)


def describe(page, claims):
    page.get_by_role("banner").get_by_role("button", name="Caller").click()
    page.get_by_label("Claims").fill(json.dumps(claims))
    page.get_by_role("button", name="Use").click()


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_shows_its_tables_sorts_decimals_and_counts_a_write(page, shop, engine):
    open_tool(page, shop, f"{engine}_sums")
    expect(page.get_by_role("definition")).to_contain_text(["sums", "amount"])
    run(page)
    page.get_by_role("columnheader").click()
    assert [float(amount) for [amount] in shown_rows(page)] == [-20, -5, 0.25, 0.5, 3]

    open_tool(page, shop, f"{engine}_restock")
    expect(page.get_by_role("term")).to_contain_text(["Writes"])
    for last in ("2", "0"):
        run(page, last=last)
        page.get_by_role("button", name="Accept").click()
        expect(page.get_by_role("tabpanel")).to_have_text(f"{last} rows changed.")


def test_going_back_withdraws_a_question_and_a_result_waits_for_the_return(page, shop):
    open_tool(page, shop, "zebra")
    open_tool(page, shop, "sqlite_restock")
    run(page, last="1")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.go_forward()
    expect(page.get_by_role("note")).to_contain_text("was not run")


def test_a_refused_value_is_marked_at_its_field_which_takes_the_focus(page, shop):
    open_tool(page, shop, "ruled")
    expect(page.get_by_text("integer, 1 to 10, optional")).to_be_visible()
    expect(page.get_by_label("flags")).to_have_attribute("placeholder", "JSON: […]")
    expect(page.get_by_text("array of booleans")).to_be_visible()
    for name, value, words in (
        ("count", "11", "must be at most 10"),
        ("ids", '["a"]', "must be an integer"),
        ("code", "A1", "is not an allowed value"),
    ):
        run(page, **{name: value})
        field = page.get_by_label(name, exact=True)
        expect(page.locator(".field", has=field)).to_contain_text(words)
        expect(field).to_be_focused()
        expect(field).to_have_attribute("aria-invalid", "true")
        field.clear()


def test_a_large_default_and_its_bounds_are_exact(page, shop):
    open_tool(page, shop, "large")
    expect(page.get_by_placeholder(f"Default: {BIG}")).to_be_visible()
    expect(page.get_by_text(f"{BIG} to {BIG + 2}")).to_be_visible()


def test_values_are_sent_as_typed_or_pasted_and_ctrl_enter_runs_from_anywhere(page, shop):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_tool(page, shop, "free")
    page.get_by_label("share").fill(".5")
    page.evaluate("navigator.clipboard.writeText('two\\nlines')")
    for name in ("text", "key"):
        page.get_by_label(name, exact=True).press("Control+V")
    page.get_by_label("Search").press("Control+Enter")
    assert shown_rows(page) == [["0.5", "two\nlines", "two\nlines"]]


def test_search_opens_the_exact_name_and_the_list_scrolls_to_the_open_tool(page, shop):
    open_tool(page, shop, "sqlite_sums")
    expect(page.locator("[aria-current]")).to_be_in_viewport()
    page.keyboard.type("/zebra\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("zebra")


def test_an_unknown_toolset_and_a_shortened_token_each_leave_a_way_on(page, shop):
    page.goto(f"{shop.url}/ui/#toolset=gone")
    expect(page.get_by_role("alert")).to_contain_text("The toolset gone cannot be shown")
    page.get_by_role("link", name="Show all tools").click()
    open_tool(page, shop, "zebra")
    run(page)
    shown_rows(page)
    page.get_by_role("button", name="Tokens").click()
    page.get_by_label("Bearer token").fill("eyJhb…")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text('A token cannot hold "…"')
    page.get_by_label("Bearer token").fill("whole")
    page.keyboard.press("Enter")
    expect(page.get_by_role("note")).to_contain_text("Stale")


def test_a_reload_loses_no_key_no_secure_value_and_no_result(page, edited):
    def echo(statement, **colour):
        typed = [parameter("word"), parameter("colour", **colour), parameter("key", secure=True)]
        return [sqlite_tool("echo", statement, *typed, confirm={"message": "Sure?"}, description=statement)]

    edited.rewrite([MEMORY, *echo("SELECT ?, ?, ?", allowedValues=["red"])])
    open_tool(page, edited, "echo")
    page.get_by_label("colour").select_option("red")
    page.get_by_label("key").fill("secret")
    page.get_by_label("word").press_sequentially("kpt")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    edited.rewrite([MEMORY, *echo("SELECT ?, ?, ? FROM missing")])
    expect(page.get_by_role("alert")).to_contain_text("no such table: missing")
    page.keyboard.type("e\n")
    expect(page.get_by_role("dialog")).to_be_visible()
    edited.rewrite([MEMORY, *echo("SELECT upper(?), ?, ?")])
    expect(page.get_by_role("main")).to_contain_text("upper")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("main")).to_contain_text("was changed after the question was asked")
    page.get_by_label("word").press("Enter")
    page.get_by_role("button", name="Accept").click()
    assert shown_rows(page) == [["KEPT", "red", "secret"]]


def test_rows_are_stale_once_the_statement_changes_and_a_refused_file_is_on_every_screen(page, edited):
    edited.rewrite([MEMORY, sqlite_tool("number", "SELECT 1")])
    open_tool(page, edited, "number")
    run(page)
    assert shown_rows(page) == [["1"]]
    edited.rewrite([MEMORY, sqlite_tool("number", "SELECT 2")])
    expect(page.get_by_role("note")).to_contain_text("Stale")
    run(page)
    expect(page.get_by_role("cell")).to_have_text("2")
    expect(page.get_by_role("note")).to_have_count(0)

    edited.rewrite("kind: tool\nname: [\n", wait=False)
    expect(page.get_by_role("alert")).to_contain_text(f"{edited.config}:3: ")
    page.get_by_role("link", name="Overview").click()
    edited.rewrite("kind: tol\nname: number\n", wait=False)
    expect(page.get_by_role("alert")).to_contain_text('"tol"')
    expect(page.get_by_role("alert")).to_contain_text("The last change was refused")
    expect(page.get_by_role("banner")).to_contain_text("Outdated")
    edited.rewrite([MEMORY, sqlite_tool("number", "SELECT 3")])
    expect(page.get_by_role("alert")).to_have_count(0)


def test_every_line_of_validate_is_on_the_page_and_a_tool_shows_its_sources_fault(page, edited):
    nameless = {"nmae" if key == "name" else key: value for key, value in sqlite_tool("lost").items()}
    faulty = [
        {"kind": "source", "name": "other", "type": "sqlite", "databse": ":memory:"},
        sqlite_tool("orphan", on="other"),
        sqlite_tool("twice"),
        sqlite_tool("twice", "SELECT 2"),
        nameless,
        {"kind": "toolset", "name": "desk", "tools": ["twcie"]},
    ]
    edited.rewrite([MEMORY, *faulty])
    *lines, _ = run_command("toolbox-mcp", "validate", "--config", edited.config).stdout.splitlines()
    assert len(lines) >= 5
    page.goto(f"{edited.url}/ui/")
    for line in lines:
        expect(page.get_by_role("main")).to_contain_text(line.partition(": ")[2])
    open_tool(page, edited, "orphan")
    expect(page.get_by_role("main")).to_contain_text('unknown field "databse"')


def test_a_frozen_or_stopped_server_is_said_to_be_so(page, serve):
    server = serve(
        [MEMORY, sqlite_tool("one"), {"kind": "toolset", "name": "desk", "tools": ["one"]}], "--ui"
    )
    page.add_init_script("const { timeout } = AbortSignal; AbortSignal.timeout = (ms) => timeout(ms / 5)")
    open_tool(page, server, "one")
    server.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("note")).to_contain_text("The server does not answer.")
    finally:
        server.process.send_signal(signal.SIGCONT)
    server.stop()
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("The server cannot be reached.")
    page.get_by_label("Toolset").select_option("desk")
    expect(page.get_by_role("alert")).to_contain_text("The toolset desk cannot be shown")
    expect(page.get_by_role("button", name="Copy")).to_have_count(0)
    expect(page.get_by_role("banner")).to_contain_text("Offline")


def test_a_preview_serves_a_described_service_account_under_its_policies_and_runs_tests(page, preview):
    page.goto(f"{preview.url}/ui/#tool=me")
    expect(page.get_by_role("button", name="Describe a caller")).to_be_visible()
    describe(page, {"sub": "ada"})
    expect(page.get_by_role("alert")).to_contain_text("the described caller is refused")
    describe(page, ADA)
    run(page)
    assert shown_rows(page) == [[ADA["sub"]]]
    page.get_by_role("button", name="Run tests").click()
    expect(page.get_by_role("listitem")).to_contain_text(["passedknows ada", "failedis wrong"])
    expect(page.get_by_role("listitem").last).to_contain_text(str(BIG))
    describe(page, {"sub": "system:serviceaccount:shop:bob"})
    expect(page.get_by_role("note")).to_contain_text("no-bob/0 denies you me")


def test_a_preview_says_why_a_toolsets_member_is_not_served_and_why_a_file_is_refused(page, preview):
    file = preview.folder / "all.yaml"
    page.goto(f"{preview.url}/ui/#toolset=desk&tool=one")
    describe(page, ADA)
    expect(page.get_by_text("Ready", exact=True)).to_be_visible()
    file.write_text(manifests(paramters=[]))
    expect(page.get_by_text("Not served")).to_be_visible()
    expect(page.get_by_role("alert").first).to_contain_text('unknown field "paramters"')
    file.write_text(manifests().replace("spec", "sepc", 1))
    expect(page.get_by_role("alert").first).to_contain_text(f'{file}:5: unknown field "sepc"')
    file.write_text(manifests())
