"""What a type raises when its definition, its arguments or its backend is at fault."""

from typing import Literal

from toolbox_mcp import reasons

Outcome = Literal[
    "ok", "error", "cancelled", "unconfirmed", "awaiting_approval", "input_required", "missing_capability"
]


class ToolboxError(Exception):
    """The root of every error that the server and the operator define."""

    outcome: Outcome = "error"
    """What the audit record says of a call that it ends."""


class ConfigError(ToolboxError):
    """A definition cannot be served. `path` leads to the field at fault, spelt as in the file."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


class ToolError(ToolboxError):
    """A call failed. The agent reads the message, so it names no host, user or password."""

    suggests_drift = False
    """It failed as it would after a migration, so its source and its tool are checked again soon."""


class ArgumentError(ToolError):
    """The caller's arguments are at fault."""


class Inconclusive(ToolError):
    """A check met a lock or a full pool. That says nothing of the tool, so it is tried again."""


class SourceError(ToolError):
    """The backend cannot be used.

    Agents see only `message`. Status and logs get `detail`, which may name hosts and users.
    `reason` becomes the reason of the Source's condition.
    """

    def __init__(self, message: str, detail: str = "", reason: str = reasons.UNREACHABLE) -> None:
        super().__init__(message)
        self.detail = detail or message
        self.reason = reason
