"""The built-in MCP App, and the frame in which the web UI shows any App."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import open_tool, run, shown_rows
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.issuer import StandIn

ROWS = """SELECT column1 AS name, column2 AS n
FROM (VALUES ('<script>alert("],")</script>', 9007199254740993), ('b', 9007199254740992), ('c', NULL))"""

CURIOUS_APP = """<body><script type="module">
const say = (text) => document.body.append(Object.assign(document.createElement("p"), {textContent: text}));
try { parent.document.title; say("parent: open"); } catch { say("parent: closed"); }
for (const [name, url] of [["declared", "DECLARED"], ["other", "OTHER"]])
  await fetch(url, {mode: "no-cors"}).then(() => say(name + ": open"), () => say(name + ": closed"));
onmessage = ({data}) => say(data.error?.message ?? data.result.content[0].text);
for (const name of ["model_only", "shown"])
  parent.postMessage({jsonrpc: "2.0", id: name, method: "tools/call", params: {name}}, "*");
</script>"""


def show_app(page, **values):
    run(page, **values)
    page.get_by_role("tab", name="App").click()
    return page.frame_locator("iframe")


@pytest.fixture(params=["blocks", "array", "table"])
def in_either_format(request, hotels, hotels_config, serve):
    return (
        hotels
        if request.param == "blocks"
        else serve(hotels_config, "--ui", "--result-format", request.param)
    )


def test_the_table_app_shows_and_sorts_rows_exactly_and_as_text(page, in_either_format):
    open_tool(page, in_either_format, "execute_sql")
    app = show_app(page, sql=ROWS)
    rows = [['<script>alert("],")</script>', "9007199254740993"], ["b", "9007199254740992"], ["c", "null"]]
    assert shown_rows(app) == rows
    app.get_by_role("button", name="n", exact=True).click()
    assert shown_rows(app) == [rows[1], rows[0], rows[2]]
    page.get_by_role("tab", name="Table").click()
    assert shown_rows(page) == rows


def test_the_table_app_draws_charts_to_scale_and_follows_the_theme(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql="VALUES ('a', 30), ('b', -10), ('c', 10)")
    app.get_by_label("View").select_option("Bars")
    bars = app.locator("i").evaluate_all("bars => bars.map(({style}) => [style.marginLeft, style.width])")
    assert bars == [["25%", "75%"], ["0%", "25%"], ["25%", "25%"]]
    app.get_by_label("View").select_option("Line")
    high, low, middle = (
        float(p.split(",")[1]) for p in app.locator("polyline").get_attribute("points").split()
    )
    assert high < middle == (high + low) / 2
    page.get_by_label("Switch between light and dark").click()
    expect(app.locator("html")).to_have_css("color-scheme", "dark")


def test_a_line_keeps_a_place_for_each_row_and_tells_its_levels_apart(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql="VALUES (10), (NULL), (NULL), (NULL), (50), (20), (NULL)")
    app.get_by_label("View").select_option("Line")
    left, right = (float(app.locator("line").first.get_attribute(end)) for end in ("x1", "x2"))
    dots = app.locator("circle").evaluate_all("dots => dots.map(dot => dot.cx.baseVal.value)")
    assert [round(6 * (x - left) / (right - left), 2) for x in dots] == [0, 4, 5]
    assert len(app.locator("polyline").get_attribute("points").split()) == 2

    for sql, levels in {"(7)": ["7"], "(100001), (100004)": ["100,001", "100,002.5", "100,004"]}.items():
        run(page, sql=f"VALUES {sql}")
        expect(app.get_by_role("status")).to_contain_text(f"{sql.count('(')} row")
        expect(page.get_by_role("tab", name="App")).to_have_attribute("aria-selected", "true")
        app.get_by_label("View").select_option("Line")
        expect(app.locator("text")).to_have_text(levels)
        expect(app.locator("circle")).to_have_count(sql.count("("))


def test_long_labels_are_shown_whole_and_apart_on_a_phone(page, hotels):
    page.set_viewport_size({"width": 360, "height": 700})
    labels = [f"The grand hotel by the lake and the station, wing {wing}" for wing in "AB"]
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql=f"VALUES ('{labels[0]}', 1), ('{labels[1]}', 2)")
    for view in ("Bars", "Line"):
        app.get_by_label("View").select_option(view)
        shown = app.locator("main span", has_text="wing")
        expect(shown).to_have_text(labels)
        assert shown.evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
        a, b = shown.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
        assert a["right"] <= b["left"] or a["bottom"] <= b["top"]


def test_the_table_app_says_when_rows_were_cut_short(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(
        page, sql="WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
    )
    expect(app.get_by_role("status")).to_contain_text("300 rows. The result was truncated")
    assert shown_rows(app)[-1] == ["300"]


def test_an_app_reaches_only_what_it_declared_and_what_the_viewer_accepts(page, serve):
    with StandIn() as declared, StandIn() as other:
        html = CURIOUS_APP.replace("DECLARED", declared.url).replace("OTHER", other.url)
        resource = {"kind": "resource", "name": "app", "type": "text", "ui": True, "text": html}
        documents = [
            MEMORY,
            resource | {"csp": {"connectDomains": [declared.url]}},
            sqlite_tool("shown", ui={"resource": "app"}),
            sqlite_tool("model_only", ui={"resource": "app", "visibility": ["model"]}),
        ]
        open_tool(page, serve(documents, "--ui"), "shown")
        said = show_app(page).locator("p")
        expected = ["parent: closed", "declared: open", "other: closed", "an App may not call model_only"]
        expect(said).to_have_text(expected)
        page.get_by_role("button", name="Accept").click()
        expect(said).to_have_text([*expected, '{"one":1}'])
        assert other.seen == []


def test_values_stay_in_view_beside_a_long_label_and_null_is_told_from_its_name(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql=f"VALUES ('{'x' * 900}', 71), (NULL, 72), ('null', 73)")
    for view in ("Table", "Bars"):
        app.get_by_label("View").select_option(view)
        page.locator("iframe").evaluate("frame => frame.scrollIntoView()")
        for value in ("71", "73"):
            expect(app.get_by_text(value, exact=True)).to_be_in_viewport()
        absent, named = app.get_by_text("null", exact=True).all()
        expect(absent).to_have_css("border-top-style", "dashed")
        expect(named).not_to_have_css("border-top-style", "dashed")


def test_a_warning_is_shown_beside_the_rows_and_not_among_them(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql='SELECT 1 AS n WHERE 2 <> "nmae"')
    assert shown_rows(app) == [["1"]]
    expect(app.get_by_text("The database warns")).to_be_visible()
    expect(page.get_by_text("The database warns")).to_be_visible()
    page.get_by_role("tab", name="Table").click()
    assert shown_rows(page) == [["1"]]


def test_sorting_the_table_leaves_a_chart_in_the_rows_order(page, hotels):
    open_tool(page, hotels, "execute_sql")
    app = show_app(page, sql="VALUES ('Jan', 30), ('Feb', 10), ('Mar', 20)")
    app.get_by_role("button", name="column2").click()
    assert [month for month, _ in shown_rows(app)] == ["Feb", "Mar", "Jan"]
    app.get_by_label("View").select_option("Line")
    expect(app.locator("circle")).to_have_text(["Jan: 30", "Feb: 10", "Mar: 20"])
