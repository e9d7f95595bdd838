"""Privileges as SQL spells them, and the outcome of making a login's match a plan."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolbox_operator.logins.plan import GrantPlan


class Grant(NamedTuple):
    """Names are quoted."""

    action: str
    on: str
    column: str = ""
    clause: str = ""
    """What precedes GRANT or REVOKE."""


@dataclass(slots=True)
class Granted:
    plan: GrantPlan
    problems: list[str]
    """What could not be done."""
    exposures: list[str] = field(default_factory=list)
    """How the login can read what is withheld, by rights that the operator cannot take away."""
    row_exposures: list[str] = field(default_factory=list)
    """The same for other callers' rows."""
    excess: list[str] = field(default_factory=list)
    """Rights beyond the plan that the login still has, each as what an admin must do about it."""
    outdates_sessions: bool = False
    """Sessions that are open do not see the change."""


def statements(verb: Literal["GRANT", "REVOKE"], grants: Iterable[Grant], grantee: str) -> list[str]:
    """One for each privilege on each object, so that a refusal holds up no other."""
    columns = defaultdict(list)
    for action, on, column, clause in sorted(grants):
        columns[clause, action, on, bool(column)].append(column)
    party = f"{'TO' if verb == 'GRANT' else 'FROM'} {grantee}"
    return [
        clause
        + (f"{verb} {action} ({', '.join(names)})" if by_column else f"{verb} {action}")
        + f" ON {on} {party}"
        for (clause, action, on, by_column), names in columns.items()
    ]
