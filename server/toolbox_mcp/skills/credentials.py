"""Takes credentials out of a definition, and leaves `${VARIABLE}`s in their place."""

import re
from collections.abc import Collection
from typing import Any

from toolbox_mcp.catalog import variables
from toolbox_mcp.skills.skill import variable_name

_SECRET_WORD = "password|passwd|pwd|secret|token|key|credentials?|signature|sig|authorization"
_SECRET_FIELD = re.compile(f"({_SECRET_WORD})$", re.IGNORECASE)
_LOGIN_IN_ADDRESS = re.compile(rf"://[^/\s]*[^/\s:]@|({_SECRET_WORD})=[^&;\s{{]", re.IGNORECASE)
_HARMLESS_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}
_AUTH_SCHEME = re.compile(r"(bearer|basic|token)?\s*", re.IGNORECASE)
# A tool's prose and SQL may well say `key=`, and its parameters may be named `token`.
_PROSE_AND_CODE = {"description", "statement", "parameters", "templateParameters", "labels", "rules"}
# A development password is often the same word as one of these.
_NAMES = {"name", "type", "source", "host", "user", "database"}


def without_credentials(value: Any, known: Collection[str], path: tuple[str | int, ...]) -> Any:
    """`value` has its references masked. `known` are the values of the fields that are typed as secret.

    Types served by Toolbox's binary declare no such fields, so names and shapes are judged as well.
    """
    if isinstance(value, dict):
        return {
            key: item if key in _PROSE_AND_CODE else without_credentials(item, known, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item, known, (*path, index)) for index, item in enumerate(value)]
    if value is None or isinstance(value, bool):
        return value
    written = variables.unmask(str(value))
    with_defaults = variables.REFERENCE.sub(r"\2", written)
    whole = _is_secret_field(path) or (with_defaults in known and path[-1] not in _NAMES)
    if not with_defaults or not (whole or _LOGIN_IN_ADDRESS.search(with_defaults)):
        return value
    literal = variables.REFERENCE.sub("", written)
    if not _AUTH_SCHEME.fullmatch(literal) if whole else _LOGIN_IN_ADDRESS.search(literal):
        return variables.mask(f"${{{variable_name(*path)}}}")
    return variables.mask(variables.REFERENCE.sub(r"${\1}", written))


def _is_secret_field(path: tuple[str | int, ...]) -> bool:
    name = next(step for step in reversed(path) if isinstance(step, str))
    if "headers" in path[1:-1]:
        return name.lower() not in _HARMLESS_HEADERS
    return bool(_SECRET_FIELD.search(name))
