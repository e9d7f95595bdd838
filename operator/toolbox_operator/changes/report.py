"""Changes as text, Markdown or JSON. What an author wrote stays text in each."""

import json
import re
from collections.abc import Callable, Mapping, Sequence

from toolbox_operator.changes.comparison import Change
from toolbox_operator.changes.rules import BREAKING, COMPATIBLE, SEVERITIES, WIDENING

_HEADINGS = {BREAKING: "Breaks callers", WIDENING: "Widens access", COMPATIBLE: "Compatible"}
_WORD = re.compile(r'(?:"(?:[^"\\]|\\.)*"|\S)+')
_PLAIN_WORD = re.compile(r"\(*[A-Za-z0-9]*[):;,]*")


def as_text(changes: Sequence[Change]) -> str:
    lines = []
    for change in changes:
        lines.append(_visible(f"{change.severity}: {change.object}: {change.sentence}"))
        # The bar keeps a CI runner from reading an author's line as one of its commands.
        lines += [f"    | {line}" for line in _changed_lines(change)]
    return "\n".join([*lines, _totals(changes)])


def as_markdown(changes: Sequence[Change]) -> str:
    blocks = [_totals(changes)]
    for severity, heading in _HEADINGS.items():
        if items := [_item(each) for each in changes if each.severity == severity]:
            blocks += [f"### {heading}", "\n".join(items)]
    return "\n\n".join(blocks)


def as_json(changes: Sequence[Change]) -> str:
    listed = [
        {"object": e.object, "severity": e.severity, "message": f"{e.sentence}\n{e.lines}".removesuffix("\n")}
        for e in changes
    ]
    return json.dumps({"changes": listed}, indent=2)


FORMATS: Mapping[str, Callable[[Sequence[Change]], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "json": as_json,
}


def _totals(changes: Sequence[Change]) -> str:
    return ", ".join(f"{name}: {sum(each.severity == name for each in changes)}" for name in SEVERITIES)


def _changed_lines(change: Change) -> list[str]:
    return [_visible(line) for line in change.lines.split("\n")] if change.lines else []


def _visible(text: str) -> str:
    """A model reads characters that a reviewer cannot see, and a terminal obeys some."""
    return "".join(e if e.isprintable() or e == "\t" else e.encode("unicode_escape").decode() for e in text)


def _item(change: Change) -> str:
    lines = [f"- {_code(_visible(change.object))}: {_inline(_visible(change.sentence))}"]
    if change.lines:
        fence = _backticks(change.lines, 3)
        lines += [f"  {line}" for line in (f"{fence}diff", *_changed_lines(change), fence)]
    return "\n".join(lines)


def _inline(sentence: str) -> str:
    """All but plain words go in code spans, since a backslash stops neither a mention nor a bare link."""
    return " ".join(each if _PLAIN_WORD.fullmatch(each) else _word(each) for each in _WORD.findall(sentence))


def _word(word: str) -> str:
    core = word.rstrip(",;:")
    return _code(core) + word[len(core) :]


def _code(text: str) -> str:
    marks, space = _backticks(text, 1), " " if "`" in text else ""
    return f"{marks}{space}{text}{space}{marks}"


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
