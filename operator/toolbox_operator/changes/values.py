"""A definition's fields as plain values that can be compared, and printed without giving a secret away."""

import difflib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, SecretStr

from toolbox_mcp.facade.catalog import FieldPath
from toolbox_mcp.facade.secrets import is_credential, redacted_prose

PROSE = ("statement", "description", "title", "text", "content", "message", "requestBody", "condition")
"""A reviewer must read these, so only the credentials inside them are hidden."""

_REFERENCES = ("credentials", "configFrom")
"""These name Secrets and their keys, and hold no value."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that is secret, or that the files do not hold. It is compared, and `label` is printed."""

    value: Any = field(repr=False)
    label: str = field(default="a hidden value", compare=False)


def plain(value: Any, path: FieldPath = ()) -> Any:
    """Models as maps with their defaults filled in, so that spelling out a default is no change."""
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        value = {declared[key].alias if key in declared else key: each for key, each in value}
    if isinstance(value, Mapping):
        return {str(key): plain(each, (*path, str(key))) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, (*path, index)) for index, each in enumerate(value)]
    if isinstance(value, SecretStr):
        return Opaque(value.get_secret_value())
    is_exempt = value is None or isinstance(value, bool) or path[-1] in PROSE or path[0] in _REFERENCES
    return Opaque(value) if not is_exempt and is_credential(path, str(value)) else value


def put(fields: Any, path: Sequence[Any], value: Any) -> None:
    """Does nothing where the path leads nowhere."""
    for step in path[:-1]:
        try:
            fields = fields[step]
        except (LookupError, TypeError):
            return
    if isinstance(fields, dict) or (isinstance(fields, list) and path[-1] in range(len(fields))):
        fields[path[-1]] = value


def same(old: Any, new: Any) -> bool:
    """To Python, `default: 1` equals `default: true`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(same(old.get(key), new.get(key)) for key in {*old, *new})
    if isinstance(old, list) and isinstance(new, list):
        return len(old) == len(new) and all(map(same, old, new))
    return bool(old == new) and isinstance(old, bool) == isinstance(new, bool)


def said(value: Any) -> str:
    if isinstance(value, Opaque):
        return value.label
    if isinstance(value, list):
        return ", ".join(map(said, value)) or "none"
    if isinstance(value, dict):
        parts = (f"{key}: {said(each)}" for key, each in value.items() if each not in (None, [], {}, ""))
        return f"({'; '.join(parts)})"
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return "unset" if value is None else redacted_prose(json.dumps(value, ensure_ascii=False, default=str))


def line_changes(old: Any, new: Any) -> str:
    """The lines that differ, each after - or +, with some around them."""
    lines = difflib.unified_diff(_lines(old), _lines(new), lineterm="")
    return "\n".join("…" if line.startswith("@@") else redacted_prose(line) for line in list(lines)[3:])


def _lines(value: Any) -> list[str]:
    if isinstance(value, list):
        return [line for each in value for line in _lines(each)]
    if isinstance(value, dict):
        return [f"{key}: {line}" for key, each in value.items() for line in _lines(each)]
    text = value if isinstance(value, str) else "" if value is None else said(value)
    return text.removesuffix("\n").split("\n") if text else []
