"""An access review as text, JSON or CSV."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, fields
from itertools import groupby

from toolbox_operator.workbench.access import Line, Review, UnusedGrant

_COLUMNS = [each.name for each in fields(Line)]
# Where the list separator is a semicolon, a spreadsheet begins a cell after each one.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[-=+@])')


def as_text(review: Review) -> str:
    return "".join(f"{_printable(line)}\n" for line in _text_lines(review))


def _text_lines(review: Review) -> Iterator[str]:
    several_toolboxes = len({(each.namespace, each.toolbox) for each in review.access}) > 1
    for (namespace, source, table), lines in groupby(
        review.access, lambda e: (e.namespace, e.source, e.table)
    ):
        yield f"{table} (Source {namespace}/{source})"
        for line in lines:
            where = f" of Toolbox {line.toolbox}" if several_toolboxes else ""
            yield f"  {line.action:5}  {line.subject}, by {line.tool}{where}"
            details = [
                f"rows: {line.rows}" if line.rows != "all" else "",
                f"withheld: {', '.join(line.withheld)}" if line.withheld else "",
                f"masked: {', '.join(line.masked)}" if line.masked else "",
                *line.caveats,
            ]
            yield from (f"           {each}" for each in details if each)
        yield ""
    if not review.access:
        yield from ("No caller has a tool that reaches it.", "")
    if review.unused_grants:
        yield "Grants that no tool uses"
        for grant in review.unused_grants:
            yield f"  {grant.action:5}  {grant.table} (Source {grant.namespace}/{grant.source}){_but(grant)}"
        yield ""
    yield "This report cannot know"
    yield from (f"  {each}" for each in review.unknown)


def _but(grant: UnusedGrant) -> str:
    return f", apart from {', '.join(grant.used)}" if grant.used else ""


def _printable(text: str) -> str:
    """A name with a line break or a terminal's escape in it must not pass for a line of the report."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def as_json(review: Review) -> str:
    report: dict[str, object] = {"access": list(map(asdict, review.access)), "unknown": review.unknown}
    if review.unused_grants is not None:
        report["unusedGrants"] = list(map(asdict, review.unused_grants))
    return json.dumps(report, indent=2) + "\n"


def as_csv(review: Review) -> str:
    rows = list(map(asdict, review.access))
    for grant in review.unused_grants or ():
        rows.append(asdict(grant) | {"caveats": f"no tool uses this grant{_but(grant)}"})
    rows += ({"caveats": f"this report cannot know {each}"} for each in review.unknown)
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    writer.writerows([_cell(row.get(column, "")) for column in _COLUMNS] for row in rows)
    return output.getvalue()


def _cell(value: str | tuple[str, ...]) -> str:
    """An apostrophe keeps a spreadsheet from taking the text for a formula, a number or a date."""
    text = _printable(value if isinstance(value, str) else " | ".join(value))
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", text)
    return text if text in ("", "*") or text[0].isalpha() else f"'{text}"


FORMATS: Mapping[str, Callable[[Review], str]] = {"text": as_text, "json": as_json, "csv": as_csv}
