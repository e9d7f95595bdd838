"""What is secret, and how it is redacted."""

from toolbox_mcp.secrets import (
    code_holds_credential,
    is_credential,
    is_secret_field,
    leaves,
    redacted,
    redacted_prose,
)
