"""What is secret, and how it is redacted."""

from toolbox_mcp.secrets import (
    code_holds_credential,
    credentials_in,
    is_credential,
    is_secret_field,
    leaves,
    redacted,
    redacted_prose,
)

__all__ = [
    "code_holds_credential",
    "credentials_in",
    "is_credential",
    "is_secret_field",
    "leaves",
    "redacted",
    "redacted_prose",
]
