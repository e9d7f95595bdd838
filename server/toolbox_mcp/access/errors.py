"""The ways of saying no, and of getting no answer."""

from collections.abc import Mapping

from toolbox_mcp.plugin.errors import ToolboxError


class AccessDenied(ToolboxError):
    """A request may not go on. The caller sees `status`, `message` and `headers`; `rule` is for the audit."""

    def __init__(
        self, status: int, message: str, rule: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.rule = rule
        self.headers = headers or {}


class BadToken(ToolboxError):
    """A token is not acceptable. The message is ours, and quotes nothing from the token."""


class Unavailable(ToolboxError):
    """An identity provider or a scanner gave no usable answer. The message is for the log."""


class UnexpectedStatus(Unavailable):
    """The other side answered, with a status that is not 200. Its `body` may quote what it was sent."""

    def __init__(self, host: str, status: int, body: str = "", retry_after: str = "") -> None:
        super().__init__(f"{host} answered with status {status}")
        self.status = status
        self.body = body
        self.retry_after = retry_after
