"""The database roles of one Source, their privileges, and what each engine needs to administer them."""

import hashlib
import re
import secrets
import ssl
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, get_args

from toolbox_mcp.facade.logins import PLAIN_PASSWORD, TlsConfig, TlsMode, tls_context
from toolbox_mcp.plugin import ConfigError
from toolbox_operator.api.readiness import (
    ADMIN_REFUSED,
    LOGIN_FAILED,
    ROLE_CONFLICT,
    TLS_FAILED,
    UNREACHABLE,
    NotReady,
)
from toolbox_operator.logins.plan import GrantPlan, Marks
from toolbox_operator.render.managed import Access, AdminLogin, LoginRequest

LIFETIME_DAYS = 30
"""How long a login works unless it is renewed: longer than any outage of the operator should last."""

CONNECT_SECONDS = 10.0


class LoginError(NotReady):
    """A managed login is not as its Source asks."""


@dataclass(frozen=True, slots=True)
class Roles:
    """A group that cannot log in, and two logins that take turns."""

    group: str

    @property
    def logins(self) -> tuple[str, str]:
        return f"{self.group}_a", f"{self.group}_b"

    def other(self, login: str) -> str:
        first, second = self.logins
        return second if login == first else first


@dataclass(frozen=True, slots=True)
class Owner:
    """The Source that roles belong to. The database keeps its mark, where no author can change it."""

    cluster: str
    namespace: str
    source: str

    @classmethod
    def of(cls, request: LoginRequest) -> "Owner":
        return cls(request.cluster, request.namespace, request.source)

    @property
    def new_roles(self) -> Roles:
        """The names are within MySQL's limit of 32 characters."""
        return Roles(self._prefix + _digest(f"{self.cluster}/{self.namespace}/{self.source}"))

    @property
    def mark(self) -> str:
        return f"{self._place}.{_digest(self.cluster)}"

    def may_have_made(self, group: str, mark: str) -> bool:
        """Under any cluster id. Roles have no mark until an operator that writes one has seen them."""
        return mark.startswith(self._place) if mark else group.startswith(self._prefix)

    @property
    def _prefix(self) -> str:
        return f"tb_{re.sub('[^a-z0-9]', '', self.source)[:10]}_"

    @property
    def _place(self) -> str:
        return _digest(f"{self.namespace}/{self.source}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def new_password() -> str:
    """The suffix satisfies password policies that ask for every class of character."""
    return secrets.token_urlsafe(32) + "-Aa1"


def new_signing_key() -> str:
    return f"v1:{secrets.token_hex(32)}"


def foreign_role(name: str) -> LoginError:
    return LoginError(
        ROLE_CONFLICT,
        f"the database has a role {name} that the operator did not create; drop it, or rename the Source",
    )


def login_refused(login: str, objection: str) -> LoginError:
    return LoginError(LOGIN_FAILED, f"the database refuses the managed login {login}: {objection}")


class Grant(NamedTuple):
    """A privilege as SQL spells it. Names are quoted."""

    action: str
    on: str
    column: str = ""
    clause: str = ""
    """What precedes GRANT or REVOKE."""


@dataclass(slots=True)
class Granted:
    """The outcome of making a login's privileges match a plan."""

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


class Administration(Protocol):
    """The admin's connection, acting on one Source's roles. Every step can be repeated."""

    async def owners(self) -> dict[str, str]:
        """The owner's mark on each of the operator's groups, of any Source. Empty if it has none."""

    async def statement_to_mark(self, mark: str) -> str:
        """What an admin can run to hand the roles to the owner with this mark."""

    async def create_roles(self, mark: str) -> None:
        """Create those that are missing, with logins disabled, and mark them as this owner's."""

    async def grant_only(self, access: Access, marks: Marks) -> Granted:
        """Grant this and revoke all else."""

    async def revoke_all(self) -> list[str]:
        """Returns what could not be done."""

    async def set_signing_key(self, login: str, key: str) -> None:
        """The key by which row filters know this login's callers."""

    async def logins(self) -> dict[str, bool]:
        """Whether each login that exists may be in use. Raises LoginError if one is not the operator's."""

    async def enable(self, login: str, password: str) -> None:
        """For LIFETIME_DAYS."""

    async def renew(self) -> None:
        """Give enabled logins their whole lifetime again, once a day of it has passed."""

    async def disable(self, login: str) -> None:
        """Its sessions end too."""

    async def refusal(self, login: str, password: str) -> str:
        """Try to log in. Returns the server's objection, or nothing."""

    async def end_sessions(self, login: str, password: str) -> None:
        """`password` is the login's present one."""

    async def end_sessions_at(self, host: str, port: int, login: str, password: str) -> None:
        """As the login itself, since no other host is sent the admin's password. Raises LoginError."""

    async def drop_roles(self) -> None: ...


def admin_tls(admin: AdminLogin) -> tuple[TlsConfig, ssl.SSLContext | None]:
    if admin.sslmode and admin.sslmode not in get_args(TlsMode):
        modes = ", ".join(get_args(TlsMode))
        raise LoginError(TLS_FAILED, f"sslmode in the admin Secret must be one of {modes}")
    tls = TlsConfig.model_validate({"mode": admin.sslmode or None, "ca": admin.ca})
    try:
        return tls, tls_context(tls)
    except ConfigError as error:
        raise LoginError(TLS_FAILED, f"ca.crt in the admin Secret {error}") from None


def unreachable(admin: AdminLogin, cause: object) -> LoginError:
    if str(cause) == PLAIN_PASSWORD:
        advice = "turn on TLS in the server, or set sslmode in the admin Secret to disable to send it anyway"
        return LoginError(TLS_FAILED, f"{admin.host}:{admin.port}: {cause}; {advice}")
    return LoginError(UNREACHABLE, f"the admin cannot connect to {admin.host}:{admin.port}: {cause}")


def admin_refused(cause: object, needs: str) -> LoginError:
    return LoginError(ADMIN_REFUSED, f"the database refused the admin: {cause}; the admin needs {needs}")
