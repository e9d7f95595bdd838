"""Why no connection could be made. An agent is told the kind; only the detail names a host or login."""

from collections.abc import Mapping, Sequence

from toolbox_mcp import reasons
from toolbox_mcp.plugin import SourceError
from toolbox_mcp.sources.sql.database import QueryError

PLAIN_PASSWORD = "the server asks for the password itself, on a connection without TLS"
PLAIN_PASSWORD_ADVICE = "turn on TLS in the server, or set tls.mode: disable to send the password anyway"


def no_answer(place: str, seconds: float) -> SourceError:
    return SourceError("the database did not answer", f"{place} did not answer within {seconds:g}s")


def login_refused(place: str, user: str, cause: object) -> SourceError:
    detail = f"the login of {user} at {place} failed: {cause}"
    return SourceError("the database refused the source's login", detail, reasons.LOGIN_FAILED)


def tls_failed(place: str, cause: object) -> SourceError:
    detail = f"TLS with {place} failed: {cause}"
    return SourceError("no secure connection to the database could be made", detail, reasons.TLS_FAILED)


def unreachable(place: str, cause: object) -> SourceError:
    return SourceError("the database cannot be reached", f"cannot connect to {place}: {cause}")


def with_readable(denial: QueryError, columns: Mapping[str, Sequence[str]]) -> QueryError:
    """A denial that also says which columns of each table the login may read."""
    hints = [f"HINT: of {table} you may read only {', '.join(names)}" for table, names in columns.items()]
    return QueryError("\n".join([str(denial), *hints]), denial.code) if hints else denial
