"""The one YAML reader: values with their lines, within stated limits.

It builds values from libyaml's events because the stock loader keeps the last of two equal keys, turns
`0123` into 83 and `no` into false, has no limits, and holds the interpreter lock for a whole document.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import yaml

from toolbox_mcp.catalog.problems import Lines
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.writers import hold_off_writers

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 64
MAX_ALIASED_VALUES = 1_000_000

_WORDS = (
    dict.fromkeys(("", "~", "null", "Null", "NULL"))
    | dict.fromkeys(("true", "True", "TRUE"), True)
    | dict.fromkeys(("false", "False", "FALSE"), False)
)
_NUMBER = re.compile(r"-?[0-9]{1,40}(\.[0-9]{1,40})?")
_CHARACTERS_PER_VALUE = 32


class YamlError(ToolboxError):
    """The text cannot be read. The message never quotes a value, which may be a password."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class Parsed(NamedTuple):
    value: Any
    lines: Lines


def read_bounded(stream: BinaryIO) -> str:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise YamlError(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise YamlError("is not UTF-8 text; save it with the UTF-8 encoding", line) from None


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if hold_off_writers(file.fileno()) is False:
                raise YamlError(
                    "is still open in the program that writes it; try again once that has closed it"
                )
            return read_bounded(file)
    except OSError as error:
        raise YamlError(f"cannot be read: {error.strerror}") from None


def typed_scalar(text: str) -> Any:
    """A number only if it prints back as it was typed, so that `0123` and `1.50` can still be text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "-0123456789" and (match := _NUMBER.fullmatch(text)):
        number = float(text) if match[1] else int(text)
        if str(number) == text:
            return number
    return text


def parse_yaml(text: str) -> list[Parsed]:
    """Every document that is not empty. Raises YamlError."""
    try:
        return _Reader(yaml.CBaseLoader(text).get_event).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError("holds a control character, which YAML does not allow", line) from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> YamlError:
    line = error.problem_mark.line + 1 if error.problem_mark else 0
    found = "".join(text.splitlines()[line - 1 : line])
    indent = found[: len(found) - len(found.lstrip())]
    if "\t" in indent:
        return YamlError("is indented with a tab; YAML needs spaces", line)
    if indent.strip(" "):
        return YamlError("is indented with a no-break space or the like; YAML needs plain spaces", line)
    if ":\xa0" in "".join(text.splitlines()[max(line - 2, 0) : line]):
        return YamlError("has a no-break space after a colon here or a line above; type a plain one", line)
    if found.startswith("```"):
        return YamlError("has a Markdown fence (```); remove that line", line)
    return YamlError(" ".join(filter(None, ("is not valid YAML:", error.problem, error.context))), line)


class _Reader:
    def __init__(self, next_event: Callable[[], Any]) -> None:
        self._next = next_event
        self._anchors: dict[str, tuple[Any, Lines | int, int, int]] = {}
        self._aliased = 0

    def documents(self) -> list[Parsed]:
        documents = []
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent:
                event = self._next()
                value, lines = self._value(event, event.start_mark.line + 1, 0)
                if value is not None:
                    documents.append(Parsed(value, Lines(lines, {}) if isinstance(lines, int) else lines))
        return documents

    def _value(self, event: Any, line: int, depth: int) -> tuple[Any, Lines | int]:
        kind = type(event)
        found: tuple[Any, Lines | int]
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, line, depth)
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,"):
            raise YamlError("has a value that starts with !, which YAML reads as a tag; quote it", line)
        if kind is yaml.ScalarEvent:
            is_text = event.style or event.tag == "tag:yaml.org,2002:str"
            found = (event.value if is_text else typed_scalar(event.value)), line
        elif depth >= MAX_DEPTH:
            raise YamlError(f"is nested deeper than the limit of {MAX_DEPTH} levels", line)
        elif kind is yaml.MappingStartEvent:
            found = self._mapping(line, depth + 1)
        else:
            found = self._sequence(line, depth + 1)
        if event.anchor is not None:
            size, height = _extent(found[0])
            self._anchors[event.anchor] = (found[0], found[1], size, height)
        return found

    def _alias(self, anchor: str, line: int, depth: int) -> tuple[Any, Lines | int]:
        if anchor not in self._anchors:
            raise YamlError("has a value that starts with * but names no earlier anchor; quote it", line)
        value, lines, size, height = self._anchors[anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_VALUES:
            raise YamlError(f"has aliases that expand past the limit of {MAX_ALIASED_VALUES} values", line)
        if depth + height > MAX_DEPTH:
            raise YamlError(f"is nested deeper than the limit of {MAX_DEPTH} levels", line)
        return value, line if isinstance(lines, int) else Lines(line, lines.children)

    def _sequence(self, line: int, depth: int) -> tuple[list[Any], Lines]:
        items: list[Any] = []
        children: dict[Any, Lines | int] = {}
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            item, children[len(items)] = self._value(event, event.start_mark.line + 1, depth)
            items.append(item)
        return items, Lines(line, children)

    def _mapping(self, line: int, depth: int) -> tuple[dict[str, Any], Lines]:
        mapping: dict[str, Any] = {}
        lines = Lines(line, {})
        children = lines.children
        inherited: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key_line = event.start_mark.line + 1
            if type(event) is not yaml.ScalarEvent:
                raise YamlError("has a list or map as a key; quote a value that starts with {{", key_line)
            key = event.value
            if key in mapping:
                starts_another = depth == 1 and key in ("kind", "apiVersion")
                hint = "; put a line with --- between two definitions" if starts_another else ""
                raise YamlError(f'repeats the key "{key}" of line {lines.at([key])}{hint}', key_line)
            value, children[key] = self._value(self._next(), key_line, depth)
            if key == "<<" and not event.style:
                inherited = _merged(value, key_line) | inherited
            else:
                mapping[key] = value
        return (inherited | mapping if inherited else mapping), lines


def _merged(value: Any, line: int) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for mapping in value if isinstance(value, list) else [value]:
        if not isinstance(mapping, dict):
            raise YamlError("merges (<<) something that is not a map", line)
        merged = mapping | merged
    return merged


def _extent(value: Any) -> tuple[int, int]:
    """How many values an alias to this adds, and how deep they nest."""
    if isinstance(value, str):
        return 1 + len(value) // _CHARACTERS_PER_VALUE, 0
    if not isinstance(value, dict | list):
        return 1, 0
    extents = [_extent(item) for item in (value.values() if isinstance(value, dict) else value)]
    return 1 + sum(size for size, _ in extents), 1 + max((height for _, height in extents), default=0)
