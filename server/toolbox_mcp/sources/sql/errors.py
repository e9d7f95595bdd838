"""Why a statement was not run, or no connection was made. Only an error's detail names a host or login."""

import re
from collections.abc import Iterable, Sequence

from toolbox_mcp import reasons
from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.sources.sql.transaction import Refusal

ANY_VALUE = r"""(?<!\w)['"].*['"]|(?<=: ).+|\n.+|(?<!\w)(?<!\w\()(?<!\d,)\d[\w.:+-]*"""
"""How an engine may show a value: in quotes that it does not escape, as the text's end, or as a number."""
_WORD = re.compile(r"[\w$]+")


class StatementError(ToolboxError):
    """The text is not one statement that the engine could run."""


class QueryError(ToolError):
    """The database rejected a query. `code` is its own code for the fault."""

    def __init__(self, message: str, code: str, *, suggests_drift: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.suggests_drift = suggests_drift
        self._whole, self._values = message, list[str]()

    def hide_values(self, pattern: re.Pattern[str], text: str) -> None:
        """Takes stored values out of the part of the message that is `text`.

        `pattern` matches a value as its group `value`. Whatever else it matches is passed over.
        """
        if text:
            self._values += filter(None, (match["value"] for match in pattern.finditer(text)))
            before, found, after = str(self).rpartition(text)
            found = pattern.sub(lambda match: "(hidden)" if match["value"] else match[0], found)
            self.args = (before + found + after,)

    def show_own_values(self, sql: str, arguments: Sequence[object]) -> None:
        """Puts the hidden values back if the call itself sent them all, since that helps to mend it."""
        if words := set(_WORD.findall(" ".join(self._values))):
            sent = _WORD.findall(" ".join([sql, *map(str, arguments)]))
            if words.issubset(sent):
                self.args = (self._whole,)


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
