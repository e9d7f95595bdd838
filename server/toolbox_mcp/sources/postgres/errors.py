"""What an agent is told about a failed query: enough to mend its SQL, and no host or login."""

import re
from collections.abc import Mapping

from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.sql.database import QueryError

_LONGEST_FIELD = 2000
_NAMED_PARTY = re.compile(r'\b(user|role|host|host name|server at) "[^"]*"')
_ABOUT_CONNECTING = re.compile("08(?!P01)|28")


def query_error(fields: Mapping[str, str]) -> ToolError:
    code = fields.get("C", "")
    if "R" not in fields and code.startswith("08"):
        # With no routine named, it comes from a pooler.
        return SourceError("the database cannot be reached", fields.get("M", ""))
    if _ABOUT_CONNECTING.match(code):
        return QueryError(f"unable to execute query: it could not use another server (SQLSTATE {code})", code)
    message, detail, hint = (_NAMED_PARTY.sub(r"\1 (hidden)", _shorten(fields.get(key, ""))) for key in "MDH")
    lines = [f"unable to execute query: ERROR: {message} (SQLSTATE {code})"]
    lines += [f"{label}: {text}" for label, text in (("DETAIL", detail), ("HINT", hint)) if text]
    return QueryError("\n".join(lines), code)


def _shorten(text: str) -> str:
    if len(text) <= _LONGEST_FIELD:
        return text
    # Cut where the quoted value begins: part of a secret could not be recognised and removed later.
    return re.split(r'["(]', text[:_LONGEST_FIELD], maxsplit=1)[0] + "..."
