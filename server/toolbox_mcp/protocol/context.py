"""What is known of a request in progress.

A transport makes the `RequestContext`. From it and the message, the dispatcher makes the
handler's `McpRequest`.
"""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from toolbox_mcp import calls
from toolbox_mcp.access import Caller, Target
from toolbox_mcp.catalog.model import Group
from toolbox_mcp.catalog.validate.content import APP_MIME_TYPE
from toolbox_mcp.plugin import InputRequest, ToolError
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.plugin.results import ResultFormat
from toolbox_mcp.protocol.elicitation import (
    RequestState,
    ServerRequests,
    StateSigner,
    Ticket,
    checked_answer,
    missing_capabilities,
    signing_key,
)
from toolbox_mcp.protocol.jsonrpc import MISSING_CAPABILITY, RequestId, RpcError, notification
from toolbox_mcp.protocol.params import NO_META, SEVERITY, JsonObject, Meta, Resumable
from toolbox_mcp.protocol.replicas import Replicas
from toolbox_mcp.protocol.results import RpcResult
from toolbox_mcp.protocol.sessions import McpSession, declares
from toolbox_mcp.protocol.versions import APPS_EXTENSION, TOOLBOX_EXTENSION, WEB_UI_EXTENSION, Version
from toolbox_mcp.runtime import Runtime, Snapshot
from toolbox_mcp.telemetry import RequestSpan
from toolbox_mcp.telemetry.spans import TransportName

MAX_CONCURRENT_REQUESTS = 256
"""On one stdio or SSE connection. Over streamable HTTP, each request has a connection of its own."""


class ProtocolOptions(Struct, frozen=True):
    """What the command line decides about the wire. The catalog's settings decide the rest."""

    result_format: ResultFormat | None = None
    """Replaces the catalog's `resultFormat`."""
    enable_api: bool = False
    allowed_hosts: tuple[str, ...] = ("*",)
    allowed_origins: tuple[str, ...] = ()
    """Browser origins, besides the catalog's `allowedOrigins`."""
    max_request_bytes: int = 10 * 1024 * 1024
    disabled_extensions: frozenset[str] = frozenset()
    extension_check: bool = True
    """When false, every client is treated as one that supports MCP Apps."""
    resource_metadata: bytes | None = None
    """Protected resource metadata to publish in place of the derived one."""
    openai_apps_challenge: bytes | None = None


class RequestContext:
    """Where a message came from, and how to reach its sender.

    Each transport has a subclass. What is not overridden suits a client that can only be replied to.
    """

    transport: TransportName = "http"
    group = ""
    route = ""
    """The path of an MCP request over HTTP, without a proxy's prefix."""
    headers: Mapping[str, str] = {}
    url_arguments: Mapping[str, str] = {}
    session: McpSession | None = None
    routed = False
    """Headers must repeat parts of the request."""

    @property
    def sender(self) -> object:
        """Equal for the messages of one client, as far as the transport can tell."""
        return self.session

    @property
    def can_push(self) -> bool:
        return False

    @property
    def own_url(self) -> str | None:
        """Where another replica reaches this one, if the client's answers may go astray."""
        return None

    def begin_session(self, negotiated: McpSession) -> None:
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


class InputRequired(ToolboxError):
    """Ends a multi-round-trip request with its questions."""

    outcome = "input_required"

    def __init__(self, result: RpcResult) -> None:
        super().__init__("the client has to answer first")
        self.result = result


class MissingCapability(RpcError):
    outcome = "missing_capability"

    def __init__(self, what: str, capabilities: JsonObject) -> None:
        message = f"{what}, which the client did not declare"
        super().__init__(MISSING_CAPABILITY, message, {"requiredCapabilities": capabilities}, 400)


class McpRequest(Struct, eq=False, kw_only=True):
    """A request whose parameters are read and whose caller is known. To a running tool, it is the client."""

    id: RequestId
    method: str
    params: Any
    version: Version
    context: RequestContext
    caller: Caller
    runtime: Runtime
    snapshot: Snapshot
    group: Group
    options: ProtocolOptions
    server_requests: ServerRequests
    span: RequestSpan
    state: RequestState | None = None
    """What a retried request brings, with its new answers among the earlier ones."""
    issue_ticket: Callable[[], Awaitable[Ticket]] | None = None
    """Set once the call depends on a confirmation."""
    _progress: float = -math.inf

    @property
    def meta(self) -> Meta:
        return self.params.meta or NO_META

    @property
    def capabilities(self) -> Mapping[str, Any]:
        if self.version.stateless:
            return self.meta.capabilities or {}
        return self.context.session.capabilities if self.context.session else {}

    def may_see(self, target: Target) -> bool:
        return self.snapshot.guard.visible(self.caller, target)

    @property
    def has_toolbox_extension(self) -> bool:
        return self.version.stateless and self._has_extension(TOOLBOX_EXTENSION)

    @property
    def shows_apps(self) -> bool:
        if not self.options.extension_check:
            return APPS_EXTENSION not in self.options.disabled_extensions
        if not self._has_extension(APPS_EXTENSION):
            return False
        mime_types = self.capabilities["extensions"][APPS_EXTENSION].get("mimeTypes")
        return isinstance(mime_types, list) and APP_MIME_TYPE in mime_types

    @property
    def is_web_ui(self) -> bool:
        return self._has_extension(WEB_UI_EXTENSION)

    def _has_extension(self, name: str) -> bool:
        return name not in self.options.disabled_extensions and declares(
            self.capabilities, "extensions", name
        )

    def require_toolbox_extension(self, what: str) -> None:
        if not self.has_toolbox_extension:
            needed: JsonObject = {"extensions": {TOOLBOX_EXTENSION: {}}}
            raise MissingCapability(f"{what} needs the extension {TOOLBOX_EXTENSION}", needed)

    def invocation(self, confirmation: calls.Confirmer | None = None) -> calls.Invocation:
        return calls.Invocation(
            self.snapshot, self.caller, self.group, self, self.context.url_arguments, confirmation
        )

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        token = self.meta.progress_token
        if token is None or progress <= self._progress or not self.context.can_push:
            return
        self._progress = progress
        fields = {"progressToken": token, "progress": progress, "total": total, "message": message}
        params = {key: value for key, value in fields.items() if value is not None}
        await self.context.push(notification("notifications/progress", params))

    async def log(self, level: str, data: Any) -> None:
        session = self.context.session
        least = self.meta.log_level if self.version.stateless or session is None else session.log_level
        if least and SEVERITY[level] >= SEVERITY[least] and self.context.can_push:
            await self.context.push(notification("notifications/message", {"level": level, "data": data}))

    async def ask(self, requests: Mapping[str, InputRequest]) -> Mapping[str, Mapping[str, Any]]:
        missing = missing_capabilities(requests, self.capabilities, self.version)
        what = f"this request needs {' and '.join(missing)}"
        if self.version.stateless:
            if missing:
                raise MissingCapability(what, missing)
            return await self._answered(requests)
        if missing:
            raise ToolError(f"{what}, which the client did not declare for MCP {self.version.name}")
        if not self.context.can_push:
            raise ToolError("this request needs the client's input; it must accept text/event-stream")
        return {key: checked_answer(key, each, await self._ask_now(each)) for key, each in requests.items()}

    @property
    def replicas(self) -> Replicas:
        return Replicas(self.snapshot.catalog.settings.state_key, self.context.own_url)

    async def _ask_now(self, request: InputRequest) -> JsonObject:
        request_id = self.replicas.question_id()
        return await self.server_requests.ask(self.context.push, self.caller.id, request, request_id)

    def resume(self) -> None:
        """Take the answers that a retried request brings."""
        params: Resumable = self.params
        responses = params.input_responses or {}
        if params.request_state is not None:
            earlier = self._signer().open(params.request_state)
            fresh = {key: responses[key] for key in earlier.asked if key in responses}
            self.state = replace(earlier, answers=fresh | earlier.answers)
        elif responses:
            self.state = RequestState([], responses)

    async def _answered(self, requests: Mapping[str, InputRequest]) -> dict[str, JsonObject]:
        answers = self.state.answers if self.state else {}
        given = {
            key: checked_answer(key, each, answers[key]) for key, each in requests.items() if key in answers
        }
        if len(given) == len(requests):
            return given
        asked = {
            key: {"method": request.method, "params": dict(request.params)}
            for key, request in requests.items()
            if key not in given
        }
        ticket = await self.issue_ticket() if self.issue_ticket else None
        state = self._signer().seal(RequestState(list(asked), answers, ticket=ticket))
        result = RpcResult.of({"inputRequests": asked, "requestState": state})
        result.type = "input_required"
        raise InputRequired(result)

    def _signer(self) -> StateSigner:
        subject = (self.caller.id, self.method, self.params.subject(), dict(self.context.url_arguments))
        return StateSigner(signing_key(self.snapshot.catalog.settings.state_key), subject)
