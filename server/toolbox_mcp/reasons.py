"""Why the server does not serve a definition. Each becomes the reason of its object's condition."""

from typing import Final

INVALID: Final = "Invalid"
MISSING_REFERENCE: Final = "MissingReference"
NAME_CLASH: Final = "NameClash"

UNREACHABLE: Final = "Unreachable"
LOGIN_FAILED: Final = "LoginFailed"
TLS_FAILED: Final = "TlsFailed"
ADDRESS_REFUSED: Final = "AddressRefused"
NOT_INSTALLED: Final = "NotInstalled"
ROWS_EXPOSED: Final = "RowsExposed"
SOURCE_NOT_READY: Final = "SourceNotReady"
REJECTED_BY_SOURCE: Final = "RejectedBySource"
SHARED_STATE_DOWN: Final = "SharedStateDown"
