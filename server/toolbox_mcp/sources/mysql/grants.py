"""Reading SHOW GRANTS, for the server and for the operator's managed logins."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# A session's settings decide whether a name comes in backticks, in double quotes or bare.
_QUOTED = r"""`(?:[^`]|``)*+`|"(?:[^"]|"")*+\""""
_NAME = rf"(?:{_QUOTED}|[\w$\x80-\uffff]+|\*)"
_TEXT = rf"(?>{_QUOTED}|.)+?"
_GRANT = re.compile(
    rf"GRANT (?P<privileges>{_TEXT}) ON (?P<routine>(?:FUNCTION|PROCEDURE|PACKAGE|PACKAGE BODY) )?"
    rf"(?P<on>{_NAME}\.{_NAME}) TO "
)
_PRIVILEGE = re.compile(rf"(\w[\w ]*)(?<! )(?: \(({_TEXT})\)(?=, |$))?")
_COLUMN = re.compile(rf"{_QUOTED}|[^, ][^,]*")
_ROLE = rf"{_NAME}(?:@{_NAME})?"
_ROLES = re.compile(rf"GRANT ({_ROLE}(?:,{_ROLE})*) TO ")
_WRITES = re.compile(r"\b(ALL PRIVILEGES|INSERT|UPDATE|DELETE|DROP|ALTER|FILE|CREATE(?! TEMPORARY))\b")
ACCOUNT_COLUMNS = ("Grants for ", "CREATE USER for ")
"""How those of SHOW GRANTS and SHOW CREATE USER begin."""
# In a row as JSON. How the login is identified reaches to the end, but for a last clause on granting.
_IDENTIFIED = re.compile(rb' IDENTIFIED (?:BY|VIA|WITH) .*?(?=(?: WITH GRANT OPTION)?"\}\Z)', re.DOTALL)


class Privilege(NamedTuple):
    action: str
    on: str
    """A database and a table or routine, quoted as the server prints them. Either may be `*`."""
    column: str = ""
    """Without quotes."""


@dataclass(slots=True)
class Grants:
    """What SHOW GRANTS says. For the session's own login, that includes the rights of its active roles."""

    lines: Sequence[str] = field(default=(), repr=False)
    """On MariaDB, one holds the password's hash."""
    privileges: list[Privilege] = field(default_factory=list)
    on_routines: list[Privilege] = field(default_factory=list)
    roles: list[str] = field(default_factory=list)
    """Quoted."""
    other_lines: list[str] = field(default_factory=list)
    """Such as a partial revoke, or a default role."""

    @property
    def by_column(self) -> bool:
        """Whether some table may be read only in part. A line that was not understood may say so too."""
        understood = any(each.action == "SELECT" and each.column for each in self.privileges)
        return understood or any("SELECT (" in line for line in self.other_lines)

    def has_global(self, action: str) -> bool:
        return any(each.on == "*.*" and each.action in (action, "ALL PRIVILEGES") for each in self.privileges)

    def has(self, action: str, database: str, table: str) -> bool:
        """Whether the login surely has this right on the table."""
        if any(line.startswith("REVOKE ") for line in self.other_lines):
            return False
        places = {each.on: tuple(map(_unquoted, re.findall(_NAME, each.on))) for each in self.privileges}
        held = {places[each.on] for each in self.privileges if each.action in (action, "ALL PRIVILEGES")}
        # A database's name is a pattern, and of several that match, the server heeds only one.
        patterns = {place for place in places.values() if place[1] == "*" and re.search("[%_]", place[0])}
        on_database = (database, "*") in held and patterns <= held
        return on_database or (database, table) in held or self.has_global(action)


def parse_grants(lines: Iterable[str]) -> Grants:
    grants = Grants(list(lines))
    for line in grants.lines:
        if match := _GRANT.match(line):
            held = grants.on_routines if match["routine"] else grants.privileges
            for action, columns in _PRIVILEGE.findall(match["privileges"]):
                names = list(map(_unquoted, _COLUMN.findall(columns))) or [""]
                held += [Privilege(action, match["on"], name) for name in names if action != "USAGE"]
        elif match := _ROLES.match(line):
            grants.roles += re.findall(_ROLE, match[1])
        elif not line.startswith("GRANT PROXY ON "):
            grants.other_lines.append(line)
    return grants


def without_hash(row: bytes) -> bytes:
    """`ACCOUNT_COLUMNS` hold the hash of a password, also when they come from within a procedure."""
    return _IDENTIFIED.sub(b"", row)


def _unquoted(name: str) -> str:
    quote = name[0]
    return name[1:-1].replace(quote * 2, quote) if re.fullmatch(_QUOTED, name) else name


def login_warnings(grants: Grants, *, read_only: bool) -> list[str]:
    if grants.has_global("SUPER"):
        return ["the login is a superuser; use one that has only the rights that the tools need"]
    writable = [each.on for each in (*grants.privileges, *grants.on_routines) if _WRITES.search(each.action)]
    if read_only and writable:
        return [f"the login can write to {writable[0]}; a login that can only read is the stronger guard"]
    if grants.by_column:
        return ["on this engine column grants hold for tools, but not for someone with the login's password"]
    return []
