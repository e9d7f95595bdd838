"""Reads an HTTP reply within a call's limits, and turns it into rows without rounding a number."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin import Limits, RowCollector, Rows, ToolError

if TYPE_CHECKING:
    from aiohttp import ClientResponse

_SPACE = re.compile(r"\s*")
_SEPARATOR = re.compile(r"\s*[,\]]\s*")
_LINK_TARGET = re.compile(r"<[^<>]*>")
_LINK_PARAMETER = re.compile(r';\s*(\w+)\s*=\s*(?:"([^"]*)"|([^;,\s]*))')
_ELEMENTS = msgspec.json.Decoder(list[msgspec.Raw])
_ENCODER = msgspec.json.Encoder()
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str)


async def read_rows(response: "ClientResponse", limits: Limits) -> Rows:
    rows = rows_from(*await read_text(response, limits.max_bytes), limits)
    links = response.headers.getall("Link", ())
    if not rows.truncated and (response.status == 206 or (links and _links_to_next(links))):
        rows.truncated = "the API, which sent one page and has more"
        rows.advice = "Ask for the next page if the tool has a parameter for that, or narrow the request."
    return rows


async def read_text(response: "ClientResponse", most_bytes: int) -> tuple[str, bool]:
    body, is_whole = await read_body(response, most_bytes)
    return _decoded(body, response.charset, is_whole), is_whole


async def read_body(response: "ClientResponse", most_bytes: int) -> tuple[bytearray, bool]:
    """The body, counted after decompression, and whether that is all of it."""
    body = bytearray()
    while len(body) <= most_bytes and (chunk := await response.content.readany()):
        if not await BUDGET.admit_result(len(body) + len(chunk)):
            most_bytes = len(body)
        body += chunk
    is_whole = len(body) <= most_bytes
    del body[most_bytes:]
    return body, is_whole


def _decoded(body: bytearray, charset: str | None, is_whole: bool) -> str:
    try:
        return body.decode(charset or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise ToolError("the API's reply names a charset that is not known") from None
    except UnicodeDecodeError as error:
        if not is_whole and error.end == len(body):  # The limit fell inside a character.
            return _decoded(body[: error.start], charset, True)
        if charset:
            raise ToolError("the API's reply is not text in the charset that it names") from None
        raise ToolError("the API's reply is not UTF-8 text, and its Content-Type names no charset") from None


def _links_to_next(headers: Iterable[str]) -> bool:
    for link in _LINK_TARGET.split(",".join(headers).lower()):
        parameters = {name: quoted or bare for name, quoted, bare in _LINK_PARAMETER.findall(link)}
        # Sentry links to a next page even from the last, and marks it as having no results.
        if "next" in parameters.get("rel", "").split() and parameters.get("results") != "false":
            return True
    return False


def rows_from(text: str, is_whole: bool, limits: Limits) -> Rows:
    """A JSON array gives a row for each element, other JSON one row, and other text one string."""
    opening = text.lstrip()[:1]
    try:
        if is_whole:
            return _whole_rows(as_item(text), limits)
        if opening == "[":
            return collect(map(as_item, leading_elements(text, text.index("["))), is_whole, limits)
    except RecursionError:
        raise ToolError("the reply is nested too deeply") from None
    # Half an object is never returned as text: masking finds fields by name, and would miss them.
    return collect([] if opening == "{" else [_fitted(text, limits.max_bytes)], is_whole, limits)


def collect(items: Iterable[bytes], is_whole: bool, limits: Limits) -> Rows:
    collector = RowCollector(limits)
    if all(map(collector.add, items)) and not is_whole:
        collector.overflow()
    return collector.rows


def as_item(text: str) -> bytes:
    """The text as compact JSON if it is JSON, and otherwise as a JSON string."""
    try:
        return msgspec.json.format(text.encode(), indent=-1)
    except msgspec.DecodeError:
        return msgspec.json.encode(text)


def leading_elements(text: str, bracket: int) -> Iterator[str]:
    """The complete elements of a JSON array that opens at `bracket` and was cut short."""
    gap = _SPACE.match(text, bracket + 1)
    while gap:
        start = gap.end()
        try:
            _, end = _SCANNER.raw_decode(text, start)
        except ValueError:
            return
        if gap := _SEPARATOR.match(text, end):
            yield text[start:end]


def _whole_rows(item: bytes, limits: Limits) -> Rows:
    collector = RowCollector(limits)
    if item.startswith(b"["):
        elements = _ELEMENTS.decode(item)[: limits.max_rows + 1]
        collector.extend(_ENCODER.encode_lines(elements).splitlines())
    else:
        collector.add(item)
        collector.rows.single = True
    return collector.rows


def _fitted(text: str, most_bytes: int) -> bytes:
    while len(item := msgspec.json.encode(text)) > most_bytes and text:
        text = text[: len(text) * most_bytes // len(item)]
    return item
