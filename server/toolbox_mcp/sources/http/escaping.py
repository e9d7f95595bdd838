"""Joins a rendered template so that each value stays one value, wherever it lands."""

import re
from collections.abc import Callable, Sequence
from email.message import Message
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from toolbox_mcp.plugin import ArgumentError
from toolbox_mcp.templates import JsonText, MarkupText, Output, RenderError, UrlText, to_json, to_markup

Parts = Sequence[str | Output]

_JSON_MARK = re.compile(r'\\.?|"', re.DOTALL)
_MEMBER_NAME = re.compile(r'(?:,|(?<=(\{)))\s*"[^"\\]*"\s*:\s*\Z')


def plain_text(value: Any) -> str:
    """A value for a URL, form or header. Unlike Go, this writes a million without an exponent."""
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value)


def without_absent_members(parts: Parts) -> Parts:
    """Leaves `"name": {{json .name}}` out of its JSON object. Raises AbsentValue for any other place."""
    if not any(part.absent for part in parts if not isinstance(part, str)):
        return parts
    kept: list[str | Output] = []
    text, drops_comma = "", False
    for part in parts:
        if isinstance(part, str):
            text += part.lstrip().removeprefix(",") if drops_comma else part
            drops_comma &= not part.strip()
        elif part.absent is None:
            kept += [text, part]
            text, drops_comma = "", False
        elif member := _MEMBER_NAME.search(text):
            # The first member has no comma before it, so the one after it goes.
            text, drops_comma = text[: member.start()], bool(member[1])
        else:
            raise part.absent
    return [*kept, text]


def join_url(parts: Parts, *, allow_empty: bool = False) -> str:
    url, in_query = [], False
    for part in parts:
        if isinstance(part, str):
            in_query |= "?" in part
            url.append(part)
        elif in_query:
            url.append(_form_value(part))
        elif part.value is None:
            raise ArgumentError("a parameter that the path needs is absent")
        elif not (part.text.strip() or allow_empty):
            raise ArgumentError("a value in the path cannot be empty, since that names another resource")
        else:
            url.append(part.text if isinstance(part.value, UrlText) else quote(plain_text(part.value), ":@"))
    return "".join(url)


def join_body(parts: Parts, content_type: str | None) -> str:
    media_type = _apparent_type(parts) if content_type is None else content_type.partition(";")[0].lower()
    if "json" in media_type:
        return _join_quoted(parts, _json_value)
    if "graphql" in media_type:
        return _join_quoted(parts, _raw_value)  # Its strings are escaped as JSON's are.
    if content_type and "multipart" in media_type:
        _check_boundary(parts, content_type)
    escape: Callable[[Output], str] = (
        _form_value if "urlencoded" in media_type else _markup_value if "xml" in media_type else _raw_value
    )
    return "".join(part if isinstance(part, str) else escape(part) for part in parts)


def _apparent_type(parts: Parts) -> str:
    opening = next((part for part in parts if not isinstance(part, str) or part.strip()), "")
    first = opening.lstrip()[:1] if isinstance(opening, str) else ""
    return {"{": "json", "[": "json", '"': "json", "<": "xml"}.get(first, "")


def _check_boundary(parts: Parts, content_type: str) -> None:
    header = Message()
    header["Content-Type"] = content_type
    delimiter = f"--{header.get_boundary('')}"
    if any(delimiter in part.text for part in parts if isinstance(part, Output)):
        raise ArgumentError("a value holds the body's boundary, which would start another part")


def _raw_value(output: Output) -> str:
    return "" if output.value is None else output.text


def _form_value(output: Output) -> str:
    # pathEscape leaves & and = as they are, which would start another key here.
    if isinstance(output.value, UrlText):
        return quote(output.text, safe="%+")
    return quote_plus(plain_text(output.value))


def _markup_value(output: Output) -> str:
    return output.text if isinstance(output.value, MarkupText) else to_markup(_raw_value(output))


class _Quoting:
    """Follows the author's text, to tell which quotes the next value stands in."""

    def __init__(self) -> None:
        self.in_string = self.in_inner_string = self._after_backslash = False

    def read(self, text: str) -> str:
        marks = _JSON_MARK.findall(f"\\{text}" if self._after_backslash else text)
        for mark in marks:
            if mark == '"':
                self.in_string, self.in_inner_string = not self.in_string, False
            elif mark == '\\"':
                self.in_inner_string = not self.in_inner_string
        self._after_backslash = marks[-1:] == ["\\"]
        return text

    def escape(self, output: Output, outside: Callable[[Output], str]) -> str:
        if self._after_backslash:
            raise RenderError("a value in the body follows a backslash")
        if not self.in_string:
            return outside(output)
        text = _raw_value(output)
        # The inner string may be prose or a language such as GraphQL, so no way to escape it is sure.
        if self.in_inner_string and ('"' in text or "\\" in text):
            raise ArgumentError(
                "a value that the body quotes within a string cannot hold a quote or backslash"
            )
        return to_json(text)[1:-1]


def _join_quoted(parts: Parts, outside: Callable[[Output], str]) -> str:
    quoting = _Quoting()
    return "".join(
        quoting.read(part) if isinstance(part, str) else quoting.escape(part, outside) for part in parts
    )


def _json_value(output: Output) -> str:
    """Outside quotes a string is JSON, as in Toolbox. Quoting other text would make its type a guess."""
    if isinstance(output.value, JsonText):
        return output.value
    if not isinstance(output.value, str):
        return to_json(output.value)
    try:
        return msgspec.json.format(str(output.value), indent=-1)
    except (msgspec.DecodeError, RecursionError):
        name = output.name or "name"
        raise ArgumentError(
            f"the body takes {output.name or 'a value'} as JSON, and this text is not JSON; "
            f"to send text, the tool's requestBody must say {{{{json .{name}}}}}"
        ) from None
