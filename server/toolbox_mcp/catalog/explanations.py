"""Turns a model's validation errors into messages that say what to do and never show a value."""

import difflib
import typing
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolbox_mcp.catalog.problems import FieldPath, Finding, dotted

_PLAIN_WORDS = {
    "missing": "is required",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "dict_type": "must be a map",
    "mapping_type": "must be a map",
    "model_type": "must be a map",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "bool_parsing": "must be true or false",
}


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean "x"?`, or nothing."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:200], spellings, n=1, cutoff=0.7)
    return f'; did you mean "{spellings[nearest[0]]}"?' if nearest else ""


def explain(error: ValidationError, model: type[BaseModel]) -> list[Finding]:
    found = error.errors(include_input=False, include_url=False)
    # pydantic also calls a list too short when its only element is faulty.
    holders = {details["loc"][:length] for details in found for length in range(len(details["loc"]))}
    return [
        _finding(each, model) for each in found if each["type"] != "too_short" or each["loc"] not in holders
    ]


def _finding(details: ErrorDetails, model: type[BaseModel]) -> Finding:
    path = details["loc"]
    if details["type"] == "extra_forbidden":
        hint = suggestion(str(path[-1]), _keys_at(model, path[:-1]))
        return Finding(f'unknown field "{dotted(path)}"{hint}', path)
    if details["type"] in ("too_short", "string_too_short") and details["ctx"]["min_length"] == 1:
        return Finding(f"{dotted(path)} must not be empty", path)
    if details["type"] in _PLAIN_WORDS:
        return Finding(f"{dotted(path)} {_PLAIN_WORDS[details['type']]}", path)
    message = details["msg"].removeprefix("Value error, ")
    for subject in ("Input should ", "String should "):
        message = message.replace(subject, "must ", 1)
    separator = " " if message.startswith("must ") else ": "
    return Finding(separator.join(filter(None, (dotted(path), message))), path)


def _keys_at(model: type[BaseModel], path: FieldPath) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, step in enumerate(path):
        if step in fields:
            inner = next(_models_in(fields[str(step)].annotation), None)
            return _keys_at(inner, path[index + 1 :]) if inner else []
    return list(fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
