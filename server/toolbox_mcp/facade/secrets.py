"""What is secret, and how it is redacted."""

from toolbox_mcp.secrets import (
    credentials_in,
    credentials_in_code,
    is_credential,
    is_secret_field,
    leaves,
    redacted,
    redacted_prose,
)

__all__ = [
    "credentials_in",
    "credentials_in_code",
    "is_credential",
    "is_secret_field",
    "leaves",
    "redacted",
    "redacted_prose",
]
