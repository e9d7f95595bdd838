"""What an agent is told about a failure: enough to mend its SQL, and no host or login."""

import re
import ssl

from asyncmy.constants import CR

from toolbox_mcp.plugin import SourceError, ToolError
from toolbox_mcp.sources.mysql.config import MysqlOptions
from toolbox_mcp.sources.sql import errors
from toolbox_mcp.sources.sql.errors import QueryError

_ACCOUNT = re.compile(r"""(['`])[^'`]*\1@(['`])[^'`]*\2|(?<=[Uu]ser )'[^']*'|(?<=[Hh]ost )'[^']*'""")
# Shutting down, killed and timed out; then the driver's own codes.
_CONNECTION_ENDED = {0, 1053, 1927, 4031, *range(2000, 3000)}
_ABOUT_ANOTHER_SERVER = {1218, 1429, 1430, 1431, 1434}
_MISSING_OR_DENIED = {1044, 1049, 1054, 1142, 1143, 1146, 1227, 1305, 1356, 1370}
_LOGIN_REFUSED = {1044, 1045, 1130, 1698, 1820, 1862, 2059, 3118, 3955, 4151}


def code_and_text(error: Exception) -> tuple[int, str]:
    match error.args:
        case (int(code), str(text)):
            return code, text
        case _:
            return 0, str(error)


def is_connection_lost(error: Exception) -> bool:
    return code_and_text(error)[0] in _CONNECTION_ENDED


def query_error(error: Exception) -> ToolError:
    code, text = code_and_text(error)
    if is_connection_lost(error):
        return SourceError("the connection to the database was lost during the call", text)
    text = "it could not use another server" if code in _ABOUT_ANOTHER_SERVER else text
    state = getattr(error, "sqlstate", None) or "HY000"
    message = f"unable to execute query: Error {code} ({state}): {_ACCOUNT.sub('(hidden)', text)}"
    return QueryError(message, str(code), suggests_drift=code in _MISSING_OR_DENIED)


def connect_error(error: Exception, options: MysqlOptions) -> SourceError:
    place = f"{options.host}:{options.port}"
    code, text = code_and_text(error)
    if isinstance(error, TimeoutError):
        return errors.no_answer(place, options.connect_timeout)
    if code in _LOGIN_REFUSED:
        return errors.login_refused(place, options.user, text)
    if text == errors.PLAIN_PASSWORD:
        return errors.tls_failed(place, f"{text}; {errors.PLAIN_PASSWORD_ADVICE}")
    if code == CR.CR_SSL_CONNECTION_ERROR or isinstance(error.__cause__, ssl.SSLError):
        return errors.tls_failed(place, error.__cause__ or text)
    return errors.unreachable(place, text)
