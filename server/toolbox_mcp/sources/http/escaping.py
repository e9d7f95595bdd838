"""Joins a rendered template so that each value stays one value, wherever it lands."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, quote_plus

import msgspec

from toolbox_mcp.plugin import ArgumentError
from toolbox_mcp.templates import JsonText, MarkupText, Output, RenderError, UrlText, to_json, to_markup

Parts = Sequence[str | Output]

_JSON_MARK = re.compile(r'\\.?|"', re.DOTALL)


def plain_text(value: Any) -> str:
    """A value for a URL, form or header. Unlike Go, this writes a million without an exponent."""
    if value is None:
        return ""
    return value if isinstance(value, str) else to_json(value)


def join_url(parts: Parts) -> str:
    url, in_query = [], False
    for part in parts:
        if isinstance(part, str):
            in_query |= "?" in part
            url.append(part)
        elif in_query:
            url.append(_form_value(part))
        elif part.value is None:
            raise ArgumentError("a parameter that the path needs is absent")
        else:
            url.append(part.text if isinstance(part.value, UrlText) else quote(plain_text(part.value), ":@"))
    return "".join(url)


def join_body(parts: Parts, content_type: str | None) -> str:
    if content_type is None:
        opening = next((part for part in parts if not isinstance(part, str) or part.strip()), "")
        is_json = isinstance(opening, str) and opening.lstrip().startswith(("{", "[", '"'))
        content_type = "json" if is_json else ""
    media_type = content_type.partition(";")[0].lower()
    if "json" in media_type:
        return _join_json(parts)
    escape: Callable[[Output], str] = (
        _form_value if "urlencoded" in media_type else _markup_value if "xml" in media_type else _raw_value
    )
    return "".join(part if isinstance(part, str) else escape(part) for part in parts)


def _raw_value(output: Output) -> str:
    return "" if output.value is None else output.text


def _form_value(output: Output) -> str:
    # pathEscape leaves & and = as they are, which would start another key here.
    if isinstance(output.value, UrlText):
        return quote(output.text, safe="%+")
    return quote_plus(plain_text(output.value))


def _markup_value(output: Output) -> str:
    return output.text if isinstance(output.value, MarkupText) else to_markup(_raw_value(output))


def _join_json(parts: Parts) -> str:
    body, in_string, after_backslash = [], False, False
    for part in parts:
        if isinstance(part, str):
            marks = _JSON_MARK.findall("\\" * after_backslash + part)
            in_string ^= marks.count('"') % 2 == 1
            after_backslash = marks[-1:] == ["\\"]
            body.append(part)
        elif after_backslash:
            raise RenderError("a value in a JSON body follows a backslash")
        else:
            body.append(to_json(_raw_value(part))[1:-1] if in_string else _json_value(part.value))
    return "".join(body)


def _json_value(value: Any) -> str:
    """Outside quotes, a string that is one whole JSON value goes in as that value, as in Toolbox."""
    if isinstance(value, JsonText):
        return value
    if isinstance(value, str):
        try:
            return msgspec.json.format(str(value), indent=-1)
        except (msgspec.DecodeError, RecursionError):
            pass
    return to_json(value)
