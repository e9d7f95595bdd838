"""Finds restrictions that were left blank, such as `authRequired:` with nothing after it."""

import json
from collections.abc import Iterator
from typing import Any

from toolbox_mcp.facade.catalog import FieldPath, dotted
from toolbox_operator.api.crds import Schema, spec_schema
from toolbox_operator.api.names import LAST_APPLIED_ANNOTATION
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import INVALID, Readiness


def blank_restriction(target: Object) -> Readiness | None:
    path = next(_blanks(target.spec, _last_applied(target), spec_schema(target.kind), ()), None)
    if path is None:
        return None
    return Readiness(INVALID, f"{dotted(path)} is blank; give it a value, or remove the key", path)


def _last_applied(target: Object) -> Any:
    """`kubectl apply` drops blank keys before it sends an object, but its annotation still has them."""
    text = target.metadata.annotations.get(LAST_APPLIED_ANNOTATION, "")
    try:
        return json.loads(text)["spec"] if ":null" in text else None
    except (ValueError, LookupError, TypeError, RecursionError):
        return None


def _blanks(stored: Any, applied: Any, schema: Schema, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(stored, list) and "items" in schema:
        is_same_list = isinstance(applied, list) and len(applied) == len(stored)
        for index, item in enumerate(stored):
            yield from _blanks(
                item, applied[index] if is_same_list else None, schema["items"], (*path, index)
            )
    elif isinstance(stored, dict):
        written = applied if isinstance(applied, dict) else {}
        for key, value in ({key: None for key in written if written[key] is None} | stored).items():
            field = schema.get("properties", {}).get(key, {})
            if value is None and field.get("nullable"):
                yield (*path, key)
            elif field:
                yield from _blanks(value, written.get(key), field, (*path, key))
