"""What a Source asks of a managed login, once its admin Secret has allowed it."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class AdminLogin:
    """Every field comes from the admin Secret, so no author can steer where the password goes."""

    host: str
    port: int
    dbname: str
    username: str
    password: str = field(repr=False)
    sslmode: str | None = None
    ca: str | None = field(default=None, repr=False)
    """PEM text, from the key `ca.crt`."""


@dataclass(frozen=True, slots=True)
class LoginRequest:
    cluster: str
    namespace: str
    source: str
    engine: Literal["postgres", "mysql"]
    admin_secret: str
    admin: AdminLogin
    database: str
    schemas: tuple[str, ...]
    """Schemas (on MySQL, databases) to grant whole, with tables created later. Empty when `tables` is set."""
    tables: tuple[tuple[str, str], ...]
    """Single tables to grant, as schema and name."""
    rotate_every: float | None
    """Seconds; None never rotates on a schedule."""
    rotate_token: str
    """The value of the rotate annotation. A change asks for a rotation."""
    deletion_policy: Literal["Retain", "Drop"]
