"""The ways of saying no."""

from collections.abc import Mapping


class Refused(Exception):
    """A request may not go on. The caller sees `status`, `message` and `headers`; `rule` is for the audit."""

    def __init__(
        self, status: int, message: str, rule: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.rule = rule
        self.headers = headers or {}


class BadToken(Exception):
    """A token is not acceptable. The message is ours, and quotes nothing from the token."""


class Unavailable(Exception):
    """An identity provider or a scanner gave no usable answer. The message is for the log."""
