"""What an OAuth client is told about this server: its metadata (RFC 9728) and challenges (RFC 6750)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

METADATA_PATH = "/.well-known/oauth-protected-resource"


@dataclass(frozen=True, slots=True)
class ProtectedResource:
    url: str | None = None
    authorization_servers: Sequence[str] = ()
    scopes: Sequence[str] = ()

    def metadata(self) -> dict[str, Any] | None:
        if not (self.url and self.authorization_servers):
            return None
        return {
            "resource": self.url,
            "authorization_servers": list(self.authorization_servers),
            "scopes_supported": list(self.scopes),
            "bearer_methods_supported": ["header"],
        }

    def challenge(self, error: str | None = None, more_scopes: Iterable[str] = ()) -> dict[str, str]:
        """A client replaces its token with one for the scopes named here, so the basic ones always show."""
        fields = {
            "error": error,
            "resource_metadata": self._metadata_url(),
            "scope": " ".join(dict.fromkeys([*self.scopes, *more_scopes])),
        }
        pairs = ", ".join(f'{name}="{_quotable(value)}"' for name, value in fields.items() if value)
        return {"WWW-Authenticate": f"Bearer {pairs}".rstrip()}

    def _metadata_url(self) -> str | None:
        if not (self.url and self.authorization_servers):
            return None
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}{METADATA_PATH}{parts.path.rstrip('/')}"


def _quotable(text: str) -> str:
    return quote(text, safe=" !#$%&'()*+,/:;<=>?@[]^`{|}")
