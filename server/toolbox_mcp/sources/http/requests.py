"""Turns a tool's definition and a call's arguments into one HTTP request. No I/O."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode

from toolbox_mcp.plugin import ArgumentError, Parameter
from toolbox_mcp.sources.http.config import HttpToolConfig
from toolbox_mcp.sources.http.escaping import join_body, join_url, plain_text
from toolbox_mcp.templates import Template, to_json

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PATH_CHARACTERS = "/%!$&'()*+,;=:@[]"


class Request(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes


@dataclass(frozen=True, slots=True)
class RequestPlan:
    """Header names are in title case, so that equal names replace each other."""

    tool: HttpToolConfig
    base: SplitResult
    path: Template
    body: Template | None
    query: Sequence[tuple[str, str]]
    headers: Mapping[str, str]

    def request(self, arguments: Mapping[str, Any]) -> Request:
        headers = {**self.headers, **_headers(_values(self.tool.header_params, arguments))}
        body = self._body(_values(self.tool.body_params, arguments), headers.get("Content-Type"))
        return Request(self.tool.method, self.url(arguments), headers, body.encode())

    def url(self, arguments: Mapping[str, Any]) -> str:
        values = _values(self.tool.path_params, arguments)
        reference = join_url(self.path.parts(values))
        path, _, query = reference.strip().partition("#")[0].partition("?")
        if "." in values.values() and "." in path.split("/"):
            raise ArgumentError("a value in the path cannot be a lone dot, which would name the parent")
        pairs = [
            *parse_qsl(query, keep_blank_values=True, errors="surrogateescape"),
            *self.query,
            *_pairs(_values(self.tool.query_params, arguments)),
        ]
        pairs.sort(key=lambda pair: pair[0])
        path = _under(quote(self.base.path or "/", _PATH_CHARACTERS), quote(path, _PATH_CHARACTERS))
        return self.base._replace(path=path, query=urlencode(pairs, errors="surrogateescape")).geturl()

    def _body(self, values: Mapping[str, Any], content_type: str | None) -> str:
        if self.body is not None:
            return join_body(self.body.parts(values), content_type)
        if self.tool.body_format == "json":
            return to_json({name: value for name, value in values.items() if value is not None})
        return urlencode(_pairs(values)) if self.tool.body_format == "form" else ""


def _values(parameters: Sequence[Parameter], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {parameter.name: arguments.get(parameter.name) for parameter in parameters}


def _pairs(values: Mapping[str, Any]) -> list[tuple[str, str]]:
    """An array repeats its key, and an absent value is left out."""
    return [
        (name, plain_text(element))
        for name, value in values.items()
        for element in (value if isinstance(value, list) else [value])
        if element is not None
    ]


def _headers(values: Mapping[str, Any]) -> dict[str, str]:
    headers = {}
    for name, value in values.items():
        text = ",".join(map(plain_text, value)) if isinstance(value, list) else plain_text(value)
        if CONTROL_CHARACTER.search(text):
            raise ArgumentError(f'parameter "{name}" is a header, and cannot hold a control character')
        if text:
            headers[name.title()] = str(text)
    return headers


def _under(base: str, path: str) -> str:
    """Resolves the path as a URL reference. Only paths are joined, so the host can never change."""
    # Some servers decode %2F, read \ as /, or drop ;parameters before they resolve a path.
    if any(segment.partition(";")[0] == ".." for segment in re.split(r"[/\\]", unquote(path))):
        raise ArgumentError("the path cannot hold a .. segment")
    if not path.startswith("/"):
        path = f"{base.rpartition('/')[0]}/{path}" if path else base
    path = re.sub(r"(?<=/)\.(/|$)", "", path)
    if path != base and not path.startswith(f"{base.removesuffix('/')}/"):
        raise ArgumentError("the path is not under the path of the source's baseUrl")
    return path
