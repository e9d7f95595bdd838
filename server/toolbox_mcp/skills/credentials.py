"""Takes credentials out of a definition, and leaves `${VARIABLE}`s in their place."""

import re
from collections.abc import Collection
from typing import Any

from toolbox_mcp.catalog.load import variables
from toolbox_mcp.catalog.problems import FieldPath
from toolbox_mcp.secrets import credentials_in_code, holds_credential, is_secret_field
from toolbox_mcp.skills.skill import variable_name

_AUTH_SCHEME = re.compile(r"(bearer|basic|token)?\s*", re.IGNORECASE)
# A tool's prose and SQL may well say `key=`, and its parameters may be named `token`.
_CODE = {"statement", "requestBody"}
_PROSE = {"description", "parameters", "templateParameters", "labels", "rules"}
# A development password is often the same word as one of these.
_NAMES = {"name", "type", "source", "host", "user", "database"}


def without_credentials(value: Any, known: Collection[str], path: FieldPath) -> Any:
    """`value` has its references masked. `known` are the values of the fields that are typed as secret.

    `path` begins with the definition's name, which goes into the names of its variables.
    """
    if isinstance(value, dict):
        return {
            key: item if key in _PROSE else without_credentials(item, known, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item, known, (*path, index)) for index, item in enumerate(value)]
    if value is None or isinstance(value, bool):
        return value
    written = variables.unmask(str(value))
    if path[-1] in _CODE:
        for index, key in enumerate(credentials_in_code(variables.REFERENCE.sub("", written)), 1):
            value = value.replace(key, variables.mask(f"${{{variable_name(*path, index)}}}"))
        return value
    with_defaults = variables.REFERENCE.sub(r"\2", written)
    whole = is_secret_field(path[1:]) or (with_defaults in known and path[-1] not in _NAMES)
    if not with_defaults or not (whole or holds_credential(path, with_defaults)):
        return value
    literal = variables.REFERENCE.sub("", written)
    if not _AUTH_SCHEME.fullmatch(literal) if whole else holds_credential(path, literal):
        return variables.mask(f"${{{variable_name(*path)}}}")
    return variables.mask(variables.REFERENCE.sub(r"${\1}", written))
