"""Every relative link in the manual leads to a file that exists, and to a heading that it has."""

import re
from urllib.parse import urlsplit

import pytest

from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    links = map(urlsplit, re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))))
    targets = {link: page.parent / (link.path or page.name) for link in links if not link.scheme}
    return [
        link.geturl()
        for link, target in targets.items()
        if not target.exists() or (link.fragment and link.fragment not in anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_missing_file_and_a_missing_heading_are_both_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `first` one\n[a](#the-first-one) [b](page.md#second) [c](gone.md)\n")
    assert broken_links(page) == ["page.md#second", "gone.md"]
