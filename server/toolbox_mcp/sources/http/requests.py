"""Turns a tool's definition and a call's arguments into one HTTP request. No I/O."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlencode

import msgspec
from yarl import URL

from toolbox_mcp.plugin import ArgumentError, ConfigError, Parameter
from toolbox_mcp.sources.http.config import HttpParameter, HttpToolConfig
from toolbox_mcp.sources.http.escaping import Parts, join_body, join_url, plain_text, without_absent_members
from toolbox_mcp.templates import AbsentValue, Template, to_json

CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PARENT_SEGMENT = re.compile(r"(?<![^/\\])\.\.(?![^/\\;])")
_SAME_SEGMENT = re.compile(r"(?<=/)\.(/|$)")
_PATH_CHARACTERS = "/%!$&'()*+,;=:@[]"


class Request(msgspec.Struct):
    method: str
    url: URL
    headers: dict[str, str]
    body: bytes


class RequestPlan:
    """Header names are in title case, so that equal names replace each other."""

    def __init__(
        self,
        tool: HttpToolConfig,
        base: SplitResult,
        path: Template,
        body: Template | None,
        query: Sequence[tuple[str, str]],
        headers: Mapping[str, str],
    ) -> None:
        self.tool, self.path, self.body, self.query, self.headers = tool, path, body, query, headers
        self._origin = _origin_of(base)
        self._base_path = quote(base.path or "/", _PATH_CHARACTERS)
        self._writes = tool.writes
        # With `default: ""`, the author of a read means the collection.
        self._allow_empty = not tool.writes and any(each.default == "" for each in tool.path_params)
        self._deep = tuple(f"{each.wire_name}[" for each in tool.query_params if each.style)

    def request(self, arguments: Mapping[str, Any]) -> Request:
        tool = self.tool
        if any(map(_is_blank, arguments.values())):
            _check_not_empty(tool, arguments)
        headers = {**self.headers, **_headers(tool.header_params, arguments)}
        try:
            url, body = self.url(arguments), self._body(arguments, headers.get("Content-Type"))
        except AbsentValue as absent:
            raise ArgumentError(absence_advice(absent.name)) from None
        return Request(tool.method, url, headers, body.encode())

    def url(self, arguments: Mapping[str, Any]) -> URL:
        values = _values(self.tool.path_params, arguments)
        reference = join_url(self.parts(self.path, values), allow_empty=self._allow_empty)
        path, _, query = reference.strip().partition("#")[0].partition("?")
        if "." in values.values() and "." in path.split("/"):
            raise ArgumentError("a value in the path cannot be a lone dot, which would name the parent")
        if query or self.query or self.tool.query_params:
            query = self._whole_query(query, arguments)
        return URL.build(
            scheme=self._origin.scheme,
            authority=self._origin.raw_authority,
            path=_under(self._base_path, quote(path, _PATH_CHARACTERS)),
            query_string=query,
            encoded=True,
        )

    def _whole_query(self, in_path: str, arguments: Mapping[str, Any]) -> str:
        pairs = parse_qsl(in_path, keep_blank_values=True, errors="surrogateescape")
        pairs += *self.query, *self._pairs(self.tool.query_params, arguments)
        # By the name alone, so that the elements of a deepObject keep their order.
        pairs.sort(key=lambda pair: next(filter(pair[0].startswith, self._deep), pair[0]))
        return urlencode(pairs, errors="surrogateescape")

    def parts(self, template: Template, values: Mapping[str, Any]) -> Parts:
        """In a write, an absent value that printed as empty or null would replace what is stored."""
        if not self._writes or template.is_constant:
            return template.parts(values)
        given = {name: value for name, value in values.items() if value is not None}
        if self.tool.method != "POST":
            return template.parts(given, "refuse")
        # Toolbox's files often have optional fields in a POST. A null would blank one where the POST updates.
        return without_absent_members(template.parts(given, "only as json"))

    def _body(self, arguments: Mapping[str, Any], content_type: str | None) -> str:
        parameters = self.tool.body_params
        if self.body is not None:
            return join_body(self.parts(self.body, _values(parameters, arguments)), content_type)
        if self.tool.body_format == "json":
            given = (each for each in parameters if each.name in arguments)
            sent = (each for each in given if each.nullable or arguments[each.name] is not None)
            return to_json({each.wire_name: arguments[each.name] for each in sent})
        return urlencode(list(self._pairs(parameters, arguments))) if self.tool.body_format == "form" else ""

    def _pairs(
        self, parameters: Sequence[HttpParameter], arguments: Mapping[str, Any]
    ) -> Iterator[tuple[str, str]]:
        """An array repeats its key, and an absent value is left out."""
        for parameter in parameters:
            value = arguments.get(parameter.name)
            if value is None:
                continue
            if parameter.style:
                yield from _deep_pairs(parameter.name, parameter.wire_name, value)
                continue
            elements = value if isinstance(value, list) else [value]
            texts = [plain_text(each) for each in elements if each is not None]
            if not texts and (_is_needed(parameter) or (self._writes and parameter.default != [])):
                raise ArgumentError(
                    f'parameter "{parameter.name}" is an empty list, which a query or form cannot say'
                )
            yield from ((parameter.wire_name, text) for text in texts)


def _origin_of(base: SplitResult) -> URL:
    """The scheme, host and port of a baseUrl."""
    text = f"{base.scheme}://{base.netloc.rpartition('@')[2]}"
    try:
        return URL(text, encoded=text.isascii())
    except ValueError:
        raise ConfigError("the source's baseUrl has no valid host", "source") from None


def absence_advice(name: str | None) -> str:
    subject = f'parameter "{name}"' if name else "a value"
    guard = f"{{{{if ne .{name or 'name'} nil}}}}"
    return (
        f"a call that leaves out {subject} is refused, since this write would send a blank in its place; "
        f"give it, or have the tool's template print it between {guard} and {{{{end}}}}"
    )


def _is_needed(parameter: Parameter) -> bool:
    """The author counts on a value."""
    return parameter.required if parameter.default is None else not _is_blank(parameter.default)


def _check_not_empty(tool: HttpToolConfig, arguments: Mapping[str, Any]) -> None:
    """To many APIs an empty filter is no filter, and an empty tenant is every tenant."""
    for parameter in tool.all_params:
        value = arguments.get(parameter.name)
        if value is None or not _is_blank(value):
            continue
        if parameter.auth_services:
            raise ArgumentError(f'parameter "{parameter.name}" is filled from a claim, which is empty')
        if _would_widen(tool, parameter, value):
            raise ArgumentError(f'parameter "{parameter.name}" is in the path or query, and cannot be empty')


def _would_widen(tool: HttpToolConfig, parameter: Parameter, blank: Any) -> bool:
    if parameter not in tool.path_params + tool.query_params:
        return False
    if tool.method == "DELETE" and parameter.default is None:
        return True
    # A read may search for the empty string.
    return _is_needed(parameter) and (tool.writes or parameter.secure or isinstance(blank, list))


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return all(map(_is_blank, value)) if isinstance(value, list) else value is None or value == {}


def _values(parameters: Sequence[Parameter], arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {parameter.name: arguments.get(parameter.name) for parameter in parameters}


def _deep_pairs(name: str, key: str, value: Any) -> Iterator[tuple[str, str]]:
    if value is None or value in ([], {}):
        raise ArgumentError(
            f'parameter "{name}" holds a null, or an empty list or map, which a form cannot say'
        )
    if not isinstance(value, list | dict):
        yield key, plain_text(value)
        return
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if not re.fullmatch(r"[^\[\]]+", str(step)):
            raise ArgumentError(f'parameter "{name}" has a key that is empty or holds a square bracket')
        yield from _deep_pairs(name, f"{key}[{step}]", inner)


def _headers(parameters: Sequence[HttpParameter], arguments: Mapping[str, Any]) -> dict[str, str]:
    headers = {}
    for parameter in parameters:
        name, value = parameter.name, arguments.get(parameter.name)
        text = ",".join(map(plain_text, value)) if isinstance(value, list) else plain_text(value)
        if CONTROL_CHARACTER.search(text):
            raise ArgumentError(f'parameter "{name}" is a header, and cannot hold a control character')
        if text.strip(" \t,"):
            headers[parameter.wire_name.title()] = str(text)
        elif _is_needed(parameter):
            raise ArgumentError(f'parameter "{name}" is a header, and cannot be empty')
    return headers


def _under(base: str, path: str) -> str:
    """Resolves the path as a URL reference. Only paths are joined, so the host can never change."""
    # Some servers decode %2F, read \ as /, or drop ;parameters before they resolve a path.
    if _PARENT_SEGMENT.search(unquote(path)):
        raise ArgumentError("the path cannot hold a .. segment")
    if not path.startswith("/"):
        path = f"{base.rpartition('/')[0]}/{path}" if path else base
    path = _SAME_SEGMENT.sub("", path)
    if path != base and not path.startswith(f"{base.removesuffix('/')}/"):
        raise ArgumentError("the path is not under the path of the source's baseUrl")
    return path
