"""Steps through the web UI, for Playwright pages."""

from playwright.sync_api import expect


def open_tool(page, server, name):
    page.goto(f"{server.url}/ui#tool={name}")
    expect(page.get_by_role("heading", name=name)).to_be_visible()


def run(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    page.get_by_role("button", name="Run").click()


def shown_rows(page_or_frame):
    rows = page_or_frame.locator("tbody tr")
    expect(rows.first).to_be_visible()
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
