"""The managed login that a Source asks for, and whether its admin Secret allows it."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from toolbox_mcp.facade.models import JournalConfig
from toolbox_mcp.facade.sources import sql_dialect
from toolbox_operator.api import names
from toolbox_operator.api.kinds import SOURCE
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import INVALID, MISSING_SECRET, NOT_ALLOWED, NotReady
from toolbox_operator.api.source import ManagedLogin, RowRules
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.secrets import FOR_LOGINS, SecretResolver, text_of


class Engine(StrEnum):
    """The database that a login is for, named as a Source's type is."""

    POSTGRES = "postgres"
    MYSQL = "mysql"


DEFAULT_PORTS = {Engine.POSTGRES: 5432, Engine.MYSQL: 3306}
_ROWS = ("credentials", "managed", "rows")

TableName = tuple[str, str]
"""A schema (on MySQL, a database) and a table in it."""


class QualifiedName(NamedTuple):
    schema: str
    table: str
    name: str = ""
    """Empty for the table as a whole."""

    def __str__(self) -> str:
        return ".".join(filter(None, self))


@dataclass(frozen=True, slots=True)
class WriteGrant:
    table: TableName
    privileges: tuple[str, ...]
    columns: tuple[str, ...] = ()


class Filter(NamedTuple):
    table: TableName
    column: str
    claim: str = ""
    """Empty if the column is a foreign key, and a row belongs to whoever has the row that it names."""

    def __str__(self) -> str:
        table = ".".join(self.table)
        if self.claim:
            return f"{table}.{self.column} = claim {self.claim}"
        return f"{table} through {self.column}"


@dataclass(frozen=True, slots=True)
class RowAccess:
    """Which rows a caller has. A table that is neither filtered nor shared is withheld."""

    filters: tuple[Filter, ...]
    """A row must pass all that are on its table."""
    shared: tuple[TableName, ...] = ()

    @classmethod
    def of(cls, rules: RowRules) -> "RowAccess":
        """Raises NotReady."""
        filters = {
            Filter(_qualified(each.table, "public"), each.column or each.through or "", each.claim or "")
            for each in rules.filters
        }
        shared = {_qualified(table, "public") for table in rules.shared}
        rows = cls(tuple(sorted(filters)), tuple(sorted(shared)))
        if both := sorted(rows.filtered & shared):
            message = f"{'.'.join(both[0])} is both filtered and shared; take it out of one of the lists"
            raise NotReady(INVALID, message, *_ROWS, "shared")
        if not rows.claims:
            message = "no filter has a claim, so none leads to the caller; add one with column and claim"
            raise NotReady(INVALID, message, *_ROWS, "filters")
        return rows

    @property
    def filtered(self) -> set[TableName]:
        return {each.table for each in self.filters}

    @property
    def claims(self) -> list[str]:
        return sorted({each.claim for each in self.filters if each.claim})


@dataclass(frozen=True, slots=True)
class Access:
    """What a login may do."""

    schemas: tuple[str, ...] = ()
    """To read whole, with tables created later. Empty when `tables` is set."""
    tables: tuple[TableName, ...] = ()
    exclude: tuple[QualifiedName, ...] = ()
    """The author's and the admin's."""
    write: tuple[WriteGrant, ...] = ()
    read_only: bool = False
    """Every call runs in a read-only transaction, whoever wrote its SQL."""
    rows: RowAccess | None = None
    journal: TableName | None = None

    @property
    def withholds(self) -> bool:
        """Whether each table and view must be judged before it is granted."""
        return bool(self.exclude or self.rows)

    @property
    def named_schemas(self) -> set[str]:
        tables = (*self.tables, *(each.table for each in self.write), *filter(None, [self.journal]))
        return {*self.schemas, *(schema for schema, _ in tables)}

    @property
    def restrictions_digest(self) -> str:
        text = "\n".join(sorted(map(str, self.exclude)))
        if self.rows:
            text += json.dumps([self.rows.filters, self.rows.shared])
        return text and hashlib.sha256(text.encode()).hexdigest()[:20]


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
    sends_passwords: bool = False
    """The server refuses a password that is already hashed."""
    other_hosts: tuple[tuple[str, int], ...] = ()
    """Replicas and poolers, with their ports. They may be sent a managed login, and never the admin's."""

    @property
    def address(self) -> str:
        return _address(self.host, self.port)


@dataclass(frozen=True, slots=True)
class LoginRequest:
    cluster: str
    namespace: str
    source: str
    engine: Engine
    admin_secret: str
    """Its name; `namespace/name` if it is shared from another namespace."""
    admin: AdminLogin
    database: str
    access: Access
    rotate_every: float | None
    """Seconds; None never rotates on a schedule."""
    rotate_token: str
    """The value of the rotate annotation. A change asks for a rotation."""
    deletion_policy: Literal["Retain", "Drop"]


def has_managed_login(target: Object) -> bool:
    credentials = target.spec.get("credentials")
    return target.kind == SOURCE.name and isinstance(credentials, dict) and "managed" in credentials


def admin_secret_of(source: Object) -> str:
    """As `LoginRequest.admin_secret`, for a spec that may be invalid. Empty without a managed login."""
    reference = source.spec.get("credentials", {}).get("managed", {}).get("adminSecretRef", {})
    namespace, name = reference.get("namespace"), reference.get("name", "")
    return str(name if namespace in (None, source.metadata.namespace) else f"{namespace}/{name}")


def shared_place(admin_secret: str) -> tuple[str, str] | None:
    """The namespace and name of a shared admin Secret, if both are fit for a URL."""
    match = re.fullmatch(r"([a-z0-9][-a-z0-9]*)/([a-z0-9][-.a-z0-9]*)", admin_secret)
    return (match[1], match[2]) if match else None


def admin_secret(source: Object, resolver: SecretResolver, environment: Environment) -> Object | None:
    """None only offline, where the files may lack it."""
    reference, namespace = admin_secret_of(source), source.metadata.namespace
    if "/" not in reference:
        return resolver.find(reference, FOR_LOGINS)
    secret = environment.shared_secrets.get(reference)
    if resolver.stand_ins or (
        secret
        and secret.labels.get(names.CREDENTIALS_LABEL) == FOR_LOGINS
        and {namespace, "*"} & listed_in(secret, names.NAMESPACES_ANNOTATION)
    ):
        return secret
    # One answer for every fault, so that an author learns nothing of another namespace's Secrets.
    raise NotReady(
        NOT_ALLOWED,
        f"the operator sees no Secret {reference} that is labelled {FOR_LOGINS} and lists {namespace} "
        f"in its annotation {names.NAMESPACES_ANNOTATION}",
    )


def admin_login(resolver: SecretResolver, name: str) -> AdminLogin:
    secret = resolver.find(name, FOR_LOGINS)
    assert secret, "stand-ins make no login"
    return _login_in(secret)


def login_request(
    source: Object, managed: ManagedLogin, body: Mapping[str, Any], secret: Object | None, cluster: str
) -> LoginRequest:
    """`body` is the Source's definition, with what its configFrom sets."""
    assert secret, "stand-ins make no login"
    admin = _login_in(secret)
    _check_address(secret, body)
    access = access_of(source, managed, body, secret)
    database, engine = body["database"], Engine(body["type"])
    is_mysql = engine == Engine.MYSQL
    admins_schema = sql_dialect(engine).default_schema or admin.dbname
    # To MySQL a schema is a database, so one list allows both.
    databases = {database, *access.named_schemas} if is_mysql else {database}
    _check_allowed(secret, names.DATABASES_ANNOTATION, databases, admin.dbname)
    if not is_mysql:
        _check_allowed(secret, names.SCHEMAS_ANNOTATION, access.named_schemas, admins_schema)
    writable = {_qualified(name, admins_schema) for name in listed_in(secret, names.WRITABLE_ANNOTATION)}
    written = {*(each.table for each in access.write), *filter(None, [access.journal])}
    unlisted = set(map(".".join, written - writable))
    _check_allowed(secret, names.WRITABLE_ANNOTATION, unlisted)
    if access.rows:
        _check_row_security(secret, access.rows)
    return LoginRequest(
        cluster=cluster,
        namespace=source.metadata.namespace,
        source=source.name,
        engine=engine,
        admin_secret=admin_secret_of(source),
        admin=admin,
        database=database,
        access=access,
        rotate_every=managed.rotate_every,
        rotate_token=source.metadata.annotations.get(names.ROTATE_ANNOTATION, ""),
        deletion_policy=managed.deletion_policy,
    )


def access_of(
    source: Object, managed: ManagedLogin, body: Mapping[str, Any], secret: Object | None
) -> Access:
    """What the Source asks for, with the exclusions of its admin Secret if that is at hand."""
    database = body.get("database")
    if not database or not isinstance(database, str):
        raise NotReady(INVALID, "database is required with credentials.managed", "database")
    default_schema = sql_dialect(body["type"]).default_schema
    authors_schema = default_schema or database
    tables = tuple(_qualified(table, authors_schema) for table in managed.tables)
    excluded = {QualifiedName(*[authors_schema, *name.split(".")][-3:]) for name in managed.exclude}
    if secret and listed_in(secret, names.EXCLUDE_ANNOTATION):
        # What the admin's short names mean must not depend on the database that an author chooses.
        admins_schema = default_schema or text_of(secret, "dbname").strip()
        excluded |= _floor(secret, admins_schema, None if body["type"] == Engine.MYSQL else database)
    journal = source.spec.get("journal")
    journal = None if journal is None else JournalConfig.model_validate(journal).table
    return Access(
        schemas=() if tables else managed.schemas or (authors_schema,),
        tables=tables,
        exclude=tuple(sorted(excluded)),
        write=tuple(
            WriteGrant(_qualified(e.table, authors_schema), e.privileges, e.columns) for e in managed.write
        ),
        read_only=source.spec.get("readOnly") is True,
        rows=RowAccess.of(managed.rows) if managed.rows else None,
        journal=_qualified(journal, authors_schema) if journal else None,
    )


def check_offline(
    source: Object, managed: ManagedLogin, body: Mapping[str, Any], secret: Object | None
) -> None:
    """What files can tell. They may lack the admin Secret, or hold it with only some of its keys."""
    from_secrets = {each["path"] for each in source.spec.get("configFrom", ())}
    if secret and {"host", "port"} <= secret.data.keys() and not {"host", "port"} & from_secrets:
        _check_address(secret, body)
    if managed.rows:
        rows = RowAccess.of(managed.rows)
        if secret:
            _check_row_security(secret, rows)


def _check_row_security(secret: Object, rows: RowAccess) -> None:
    listed = listed_in(secret, names.ROW_SECURITY_ANNOTATION)
    unlisted = sorted(rows.filtered - {_qualified(name, "public") for name in listed})
    if unlisted and "*" not in listed:
        raise NotReady(
            NOT_ALLOWED,
            f"Secret {secret.name} does not allow row security on {', '.join(map('.'.join, unlisted))}; "
            f"an admin lists such tables in its annotation {names.ROW_SECURITY_ANNOTATION}",
            *_ROWS,
        )


def _check_address(secret: Object, body: Mapping[str, Any]) -> None:
    """Whoever runs the server that pods connect to can learn the login's password."""
    if not body.get("host"):
        raise NotReady(INVALID, "host is required with credentials.managed", "host")
    own = text_of(secret, "host").strip(), _port_in(secret)
    allowed = {_address(*each) for each in (own, *_other_hosts(secret))}
    address = _address(str(body["host"]), str(body.get("port", DEFAULT_PORTS[body["type"]])).strip())
    if address not in allowed:
        raise NotReady(
            NOT_ALLOWED,
            f"Secret {secret.name} does not allow its logins to be sent to {address}; set host and port to "
            f"the Secret's own, or have an admin add {address} to its annotation {names.HOSTS_ANNOTATION}",
            "host",
        )


def _other_hosts(secret: Object) -> tuple[tuple[str, int], ...]:
    hosts = []
    for entry in sorted(listed_in(secret, names.HOSTS_ANNOTATION)):
        match = re.fullmatch(r"([\w.-]+|\[[\w.:%]+\])(?::([0-9]{1,5}))?", entry, re.ASCII)
        if not match or int(match[2] or 0) > 65535:
            place = f"{entry} in the annotation {names.HOSTS_ANNOTATION} of Secret {secret.name}"
            raise NotReady(MISSING_SECRET, f"{place} is not a host, host:port or [IPv6 address]:port")
        hosts.append((match[1].strip("[]"), int(match[2] or _port_in(secret))))
    return tuple(hosts)


def _address(host: str, port: int | str) -> str:
    return f"[{host.lower()}]:{port}" if ":" in host else f"{host.lower()}:{port}"


def _floor(secret: Object, default_schema: str, database: str | None) -> set[QualifiedName]:
    """The admin's exclusions. Where `database` is apart from the schema, one may begin with its name."""
    floor = set()
    for name in listed_in(secret, names.EXCLUDE_ANNOTATION):
        parts = name.split(".")
        if not all(parts) or not 2 <= len(parts) <= (4 if database else 3):
            message = f"{name} in the annotation {names.EXCLUDE_ANNOTATION} of Secret {secret.name}"
            raise NotReady(NOT_ALLOWED, f"{message} is neither table.column nor schema.table.column")
        if parts[:-3] in ([], [database]):
            floor.add(QualifiedName(*[default_schema, *parts][-3:]))
    return floor


def _login_in(secret: Object) -> AdminLogin:
    password_format = secret.metadata.annotations.get(names.PASSWORD_FORMAT_ANNOTATION, "hashed").strip()
    if password_format not in ("hashed", "plain"):
        place = f"the annotation {names.PASSWORD_FORMAT_ANNOTATION} of Secret {secret.name}"
        raise NotReady(MISSING_SECRET, f"{place} is neither hashed nor plain")
    return AdminLogin(
        host=text_of(secret, "host").strip(),
        port=_port_in(secret),
        dbname=text_of(secret, "dbname").strip(),
        username=text_of(secret, "username"),
        password=text_of(secret, "password"),
        sslmode=text_of(secret, "sslmode").strip() if "sslmode" in secret.data else None,
        ca=text_of(secret, "ca.crt") if "ca.crt" in secret.data else None,
        sends_passwords=password_format == "plain",
        other_hosts=_other_hosts(secret),
    )


def _port_in(secret: Object) -> int:
    port = text_of(secret, "port").strip()
    if not (port.isascii() and port.isdigit() and len(port) <= 5):
        raise NotReady(MISSING_SECRET, f"the key port of Secret {secret.name} is not a port number")
    return int(port)


def _qualified(table: str, default_schema: str) -> TableName:
    schema, dot, name = table.partition(".")
    return (schema, name) if dot else (default_schema, table)


def listed_in(secret: Object, annotation: str) -> set[str]:
    entries = re.split("[,\n]", secret.metadata.annotations.get(annotation, ""))
    return {each.strip() for each in entries} - {""}


def _check_allowed(secret: Object, annotation: str, wanted: Collection[str], *default: str) -> None:
    allowed = listed_in(secret, annotation) if annotation in secret.metadata.annotations else set(default)
    refused = sorted(set(wanted) - allowed)
    if refused and "*" not in allowed:
        advice = f"an admin lists what may be granted in its annotation {annotation}"
        message = f"Secret {secret.name} does not allow {', '.join(refused)}; {advice}"
        raise NotReady(NOT_ALLOWED, message, "credentials", "managed")
