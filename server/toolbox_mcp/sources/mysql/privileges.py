"""Warnings about a login that can do more than its source needs."""

import re
from collections.abc import Iterable

_GRANT = re.compile(r"GRANT (.+?) ON (?:FUNCTION |PROCEDURE |PACKAGE )?(.+?) TO ")
_WRITE = re.compile(r"\b(ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER|FILE|CREATE(?! TEMPORARY))\b(?!`)")


def login_warnings(grants: Iterable[str], *, read_only: bool) -> list[str]:
    """`grants` are the lines of SHOW GRANTS, which covers the active roles too."""
    held = [match.groups() for line in grants if (match := _GRANT.match(line))]
    if any(scope == "*.*" and re.search(r"ALL PRIVILEGES|\bSUPER\b", rights) for rights, scope in held):
        return ["the login is a superuser; use one that has only the rights that the tools need"]
    writable = [scope for rights, scope in held if _WRITE.search(rights)]
    if read_only and writable:
        return [f"the login can write to {writable[0]}; a login that can only read is the stronger guard"]
    return []
