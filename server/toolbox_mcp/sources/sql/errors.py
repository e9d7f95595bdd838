"""Why a statement was not run, or no connection was made. Only an error's detail names a host or login."""

from collections.abc import Iterable, Sequence

from toolbox_mcp import reasons
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.sources.sql.transaction import Refusal


class StatementError(ToolboxError):
    """The text is not one statement that the engine could run."""


class QueryError(ToolError):
    """The database rejected a query. `code` is its own code for the fault."""

    def __init__(self, message: str, code: str, *, suggests_drift: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.suggests_drift = suggests_drift


class WriteRefused(QueryError):
    """A write could not be kept within its limits."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(f"unable to execute query: {refusal.message}", refusal.code)
        self.reason = refusal.message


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


def with_readable(denial: QueryError, columns: Iterable[Sequence[str]]) -> QueryError:
    """A denial that also says which columns the login may read. Each comes as its table and its name."""
    tables: dict[str, list[str]] = {}
    for table, column in columns:
        tables.setdefault(table, []).append(column)
    hints = [f"HINT: of {table} you may read only {', '.join(names)}" for table, names in tables.items()]
    return QueryError("\n".join([str(denial), *hints]), denial.code, suggests_drift=denial.suggests_drift)
