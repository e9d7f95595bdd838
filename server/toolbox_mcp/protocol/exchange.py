"""One request in progress. To a running tool, this is the client."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from toolbox_mcp import calls
from toolbox_mcp.access import Caller, Target
from toolbox_mcp.catalog.entries import Group
from toolbox_mcp.catalog.resource_checks import APP_MIME_TYPE
from toolbox_mcp.plugin import InputRequest, ToolError
from toolbox_mcp.protocol.jsonrpc import MISSING_CAPABILITY, RequestId, RpcError, notification
from toolbox_mcp.protocol.link import Link
from toolbox_mcp.protocol.options import Options
from toolbox_mcp.protocol.params import SEVERITY, JsonObject, Meta, Use
from toolbox_mcp.protocol.questions import OpenQuestions, checked_answer, missing_capabilities
from toolbox_mcp.protocol.results import Result
from toolbox_mcp.protocol.sessions import declares
from toolbox_mcp.protocol.state import PROCESS_KEY, Progress, StateSigner
from toolbox_mcp.protocol.versions import APPS_EXTENSION, TOOLBOX_EXTENSION, Version
from toolbox_mcp.runtime import Snapshot
from toolbox_mcp.telemetry import Operation


class InputRequired(Exception):
    """Ends a multi-round-trip request with its questions."""

    outcome = "input_required"

    def __init__(self, result: Result) -> None:
        super().__init__("the client has to answer first")
        self.result = result


class MissingCapability(RpcError):
    outcome = "missing_capability"

    def __init__(self, what: str, capabilities: JsonObject) -> None:
        message = f"{what}, which the client did not declare"
        super().__init__(MISSING_CAPABILITY, message, {"requiredCapabilities": capabilities}, 400)


class Exchange(Struct, eq=False):
    request_id: RequestId
    method: str
    params: Any
    meta: Meta
    version: Version
    link: Link
    caller: Caller
    snapshot: Snapshot
    group: Group
    options: Options
    questions: OpenQuestions
    operation: Operation
    _answers: dict[str, JsonObject] | None = None
    _progress: float = -math.inf

    @property
    def capabilities(self) -> Mapping[str, Any]:
        if self.version.stateless:
            return self.meta.capabilities or {}
        return self.link.session.capabilities if self.link.session else {}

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

    def _has_extension(self, name: str) -> bool:
        return name not in self.options.disabled_extensions and declares(
            self.capabilities, "extensions", name
        )

    def require_toolbox_extension(self, what: str) -> None:
        if not self.has_toolbox_extension:
            needed: JsonObject = {"extensions": {TOOLBOX_EXTENSION: {}}}
            raise MissingCapability(f"{what} needs the extension {TOOLBOX_EXTENSION}", needed)

    def request(self) -> calls.Request:
        return calls.Request(self.snapshot, self.caller, self.group, self, self.link.url_arguments)

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        token = self.meta.progress_token
        if token is None or progress <= self._progress or not self.link.can_push:
            return
        self._progress = progress
        fields = {"progressToken": token, "progress": progress, "total": total, "message": message}
        params = {key: value for key, value in fields.items() if value is not None}
        await self.link.push(notification("notifications/progress", params))

    async def log(self, level: str, data: Any) -> None:
        session = self.link.session
        least = self.meta.log_level if self.version.stateless or session is None else session.log_level
        if least and SEVERITY[level] >= SEVERITY[least] and self.link.can_push:
            await self.link.push(notification("notifications/message", {"level": level, "data": data}))

    async def ask(self, requests: Mapping[str, InputRequest]) -> Mapping[str, Mapping[str, Any]]:
        missing = missing_capabilities(requests, self.capabilities, self.version)
        what = f"this request needs {' and '.join(missing)}"
        if self.version.stateless:
            if missing:
                raise MissingCapability(what, missing)
            return self._answered(requests)
        if missing:
            raise ToolError(f"{what}, which the client did not declare for MCP {self.version.name}")
        if not self.link.can_push:
            raise ToolError("this request needs the client's input; it must accept text/event-stream")
        return {
            key: checked_answer(key, request, await self.questions.ask(self.link, self.caller.id, request))
            for key, request in requests.items()
        }

    def resume(self, unasked_answers: bool = True) -> None:
        """Take the answers that a retried request brings. Without `unasked_answers`, they need its state."""
        params: Use = self.params
        responses = params.input_responses or {}
        if params.request_state is not None:
            earlier = self._signer().open(params.request_state)
            self._answers = {
                key: responses[key] for key in earlier.asked if key in responses
            } | earlier.answers
        elif unasked_answers:
            self._answers = responses

    def _answered(self, requests: Mapping[str, InputRequest]) -> dict[str, JsonObject]:
        answers = self._answers or {}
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
        state = self._signer().seal(Progress(list(asked), answers))
        result = Result.of({"inputRequests": asked, "requestState": state})
        result.type = "input_required"
        raise InputRequired(result)

    def _signer(self) -> StateSigner:
        key = self.snapshot.catalog.settings.state_key
        subject = (self.caller.id, self.method, self.params.subject(), dict(self.link.url_arguments))
        return StateSigner(key.get_secret_value().encode() if key else PROCESS_KEY, subject)
