"""An HTTP response, reduced to what a program would act on: wording and version numbers are left out."""

import json
import re
from decimal import Decimal
from typing import NamedTuple

WORDS, ABSENT, FAILS = "(words)", "(absent)", "(an error result)"
_WORDED_KEYS = ("message", "serverVersion", "version")
_ECHOED_HEADERS = ("content-type", "x-own")


class Refusal(NamedTuple):
    status: int
    code: int | None = None


def answer_of(response):
    is_json = response.headers.get("Content-Type", "").startswith("application/json")
    challenge = re.findall(
        r'(resource_metadata|scope|error)="([^"]*)"', response.headers.get("WWW-Authenticate", "")
    )
    return {
        "status": response.status_code,
        "session": "Mcp-Session-Id" in response.headers,
        "challenge": dict(challenge),
        "body": _body(response.json()) if is_json and response.content else None,
    }


def _body(body):
    if not isinstance(body, dict):
        return body
    result = body.get("result")
    if isinstance(body.get("error"), str):
        body["error"] = WORDS
    elif isinstance(result, str):
        rows = _row(result)
        body["result"] = {"error": WORDS} if isinstance(rows, dict) and "error" in rows else rows
    elif isinstance(result, dict):
        for block in result.get("content", ()):
            block["text"] = WORDS if result.get("isError") else _row(block["text"])
    return _unworded(body)


def _unworded(value):
    if not isinstance(value, dict):
        return value
    return {key: WORDS if key in _WORDED_KEYS else _unworded(each) for key, each in value.items()}


def _row(text):
    """Numbers keep every digit, and a repeated column name keeps each value."""
    try:
        return json.loads(text, parse_float=Decimal, object_pairs_hook=_object)
    except ValueError:
        return WORDS


def _object(pairs):
    fields = dict(pairs)
    # The API describes the request that it got, with headers that name the client's library.
    if fields.keys() >= {"method", "target", "headers"}:
        return fields | {"headers": {name: fields["headers"].get(name) for name in _ECHOED_HEADERS}}
    return fields if len(fields) == len(pairs) else pairs


def outcome(answer):
    """A refusal's status and code, FAILS for an error result, or else the rows or the result."""
    body = answer["body"]
    if isinstance(body, list):
        return [outcome(answer | {"body": each}) for each in body]
    error, result = ((body or {}).get(key) for key in ("error", "result"))
    if error or answer["status"] >= 400:
        return Refusal(answer["status"], error["code"] if isinstance(error, dict) else None)
    if not isinstance(result, dict):
        return result
    if result.get("isError") or result == {"error": WORDS}:
        return FAILS
    return [block["text"] for block in result["content"]] if "content" in result else result


def mismatches(ours, theirs, path=""):
    """Each place where two answers differ, with both values. A list's entry goes by its name."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from mismatches(ours.get(key, ABSENT), theirs.get(key, ABSENT), f"{path}/{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for index, (our, their) in enumerate(zip(ours, theirs, strict=True)):
            yield from mismatches(
                our, their, f"{path}/{our.get('name', index) if isinstance(our, dict) else index}"
            )
    elif ours != theirs or isinstance(ours, bool) != isinstance(theirs, bool):
        yield path, ours, theirs
