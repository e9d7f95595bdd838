"""What a transport tells the dispatcher about a message, and how to reach its sender."""

from collections.abc import Mapping

from toolbox_mcp.protocol.sessions import Session
from toolbox_mcp.telemetry.activities import TransportName

MAX_CONCURRENT_REQUESTS = 256
"""On one stdio or SSE connection. Over streamable HTTP, each request has a connection of its own."""


class Link:
    """Each transport has a subclass. What is not overridden suits a client that can only be replied to."""

    transport: TransportName = "http"
    group = ""
    headers: Mapping[str, str] = {}
    url_arguments: Mapping[str, str] = {}
    session: Session | None = None
    routed = False
    """Headers must repeat parts of the request."""

    @property
    def sender(self) -> object:
        """Equal for the messages of one client, as far as the transport can tell."""
        return self.session

    @property
    def can_push(self) -> bool:
        return False

    def begin_session(self, negotiated: Session) -> None:
        if self.session:
            self.session.version = negotiated.version
            self.session.capabilities = negotiated.capabilities
            self.session.initialized = True

    async def push(self, message: bytes) -> None:
        """Send a notification or a request ahead of the reply."""

    async def keep_alive(self) -> None:
        """Keep proxies from closing a quiet stream."""

    async def has_left(self) -> bool:
        """Wait until the client hangs up. False at once where the transport ends the calls itself."""
        return False
