"""Tells a credential by its field's name or its shape, for commands that copy definitions elsewhere.

Types served by Toolbox's binary do not declare which of their fields are secret.
"""

import re

from toolbox_mcp.catalog.problems import FieldPath

_SECRET_WORD = "password|passwd|pwd|pass|secret|token|key|credentials?|signature|sig|authorization"
_SECRET_FIELD = re.compile(f"({_SECRET_WORD})$", re.IGNORECASE)
_LOGIN_IN_ADDRESS = re.compile(rf"://\S*[^/\s:]@|({_SECRET_WORD})=[^&;\s{{]", re.IGNORECASE)
_HARMLESS_HEADERS = {"accept", "accept-language", "content-type", "user-agent"}


def is_secret_field(path: FieldPath) -> bool:
    name = next(step for step in reversed(path) if isinstance(step, str))
    if "headers" in path[:-1]:
        return name.lower() not in _HARMLESS_HEADERS
    return bool(_SECRET_FIELD.search(name))


def holds_login(text: str) -> bool:
    """An address or connection string with a password or key in it."""
    return bool(_LOGIN_IN_ADDRESS.search(text))


def is_credential(path: FieldPath, text: str) -> bool:
    return is_secret_field(path) or holds_login(text)
