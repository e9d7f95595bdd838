"""A call of a tool, which a person may have to confirm first."""

from collections.abc import Mapping
from typing import Any

from toolbox_mcp.access.policies import OPEN
from toolbox_mcp.calls.audit import refusal_without_log
from toolbox_mcp.calls.invocation import InvalidParams, Invocation
from toolbox_mcp.calls.outcomes import runner, size_of
from toolbox_mcp.calls.unknown_arguments import check_unknown_in_url
from toolbox_mcp.calls.writes import run_guarded
from toolbox_mcp.catalog.model import ToolEntry
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.catalog.validate.tools import is_http_get
from toolbox_mcp.plugin import ArgumentError, Result, Rows, ToolError
from toolbox_mcp.secrets import redacted, texts_in
from toolbox_mcp.sources.sql.config import DescribedToolConfig


async def call_tool(
    invocation: Invocation, name: str, arguments: Mapping[str, Any], secure_arguments: Mapping[str, Any]
) -> Result:
    """Raises NotFound, InvalidParams, AccessDenied and ToolError."""
    entry = invocation.group.tools.get(name)
    if entry is None:
        raise invocation.not_found("tool", name, 'invalid tool name: tool with name "{}" does not exist')
    snapshot, record = invocation.snapshot, invocation.record
    record.source = entry.source
    with invocation.audited(entry.target):
        is_open = invocation.is_open()
        if not is_open:
            await invocation.admit()
        if entry.tool.provisional:
            entry = await snapshot.final_tool(entry)
        signature = entry.signature
        if unknown := signature.undeclared(arguments):
            invocation.ignore_unknown(unknown, arguments, _unbound(invocation, signature))
        if invocation.url_arguments:
            _check_url(invocation, signature)
        if secure_arguments or signature.secure_names:
            _ignore_unknown_secure(invocation, signature, arguments, secure_arguments)
            _check_secure(signature, arguments, secure_arguments, invocation.url_arguments)
        bound = signature.bind(
            arguments, secure_arguments, invocation.url_arguments, invocation.caller.claims_by_service
        )
        if is_open:
            record.rule = OPEN.rule
        else:
            bound = await invocation.authorize(bound, signature.trusted_names)
            if (screen := snapshot.screen) and not entry.target.read_only:
                _forbid_writes(invocation, entry, screen.refusal_to_store(bound))
        secrets: tuple[str, ...] = ()
        if secure_arguments:
            # Both as sent and as read, since a list may have come as one text.
            secrets = tuple(texts_in([secure_arguments, [bound[each] for each in signature.secure_names]]))
        result: Result
        if entry.guards is not None:
            result = await run_guarded(invocation, entry, entry.guards, bound, secrets)
        else:
            if entry.confirmation is not None:
                await invocation.confirm(entry, bound)
            if not entry.target.read_only:
                audit = snapshot.catalog.settings.audit
                _forbid_writes(invocation, entry, await refusal_without_log(audit))
            result = await invocation.run(
                runner(entry.tool), entry.source, signature.escape(bound), entry.limits, secrets
            )
        if invocation.write.pending and entry.tool.marks_writes:
            raise ToolError("the source did not confirm the write")
        if isinstance(result, Rows):
            record.rows = result.affected or len(result.items)
            if result.warnings:
                result.warnings = [redacted(warning, secrets) for warning in result.warnings]
            if entry.row_types:
                await entry.row_types.check(result)
        else:
            record.outcome = "error" if result.is_error else "ok"
            if size_of(result) > entry.limits.max_bytes:
                raise ToolError(f"the result is larger than the limit of {entry.limits.max_bytes} bytes")
        if screen := snapshot.screen:
            return await screen.result(entry.target, invocation.caller, result)
        return result


def _forbid_writes(invocation: Invocation, entry: ToolEntry, refusal: Exception | None) -> None:
    if refusal is None:
        return
    if isinstance(entry.config, DescribedToolConfig):
        invocation.write.refusal = refusal  # Only the engine knows whether its statement writes.
    elif not is_http_get(entry.config):
        raise refusal


def _unbound(invocation: Invocation, signature: Signature) -> list[str]:
    return [name for name in signature.ordinary_names if name not in invocation.url_arguments]


def _check_url(invocation: Invocation, signature: Signature) -> None:
    """A misspelt name would leave to the model what the URL was meant to fix. It may be another tool's."""
    if unknown := signature.undeclared(invocation.url_arguments):
        cache, key = invocation.snapshot.cache, ("parameter names", invocation.group.name)
        if key not in cache:
            tools = invocation.group.tools.values()
            cache[key] = {each.name for tool in tools for each in tool.signature.parameters}
        if of_no_tool := [name for name in unknown if name not in cache[key]]:
            check_unknown_in_url(of_no_tool, _unbound(invocation, signature))


def _ignore_unknown_secure(
    invocation: Invocation, signature: Signature, arguments: Mapping[str, Any], secure: Mapping[str, Any]
) -> None:
    if unknown := signature.undeclared(secure):
        absent = [name for name in _unbound(invocation, signature) if arguments.get(name) is None]
        try:
            invocation.ignore_unknown(unknown, secure, [*signature.secure_names, *absent])
        except ArgumentError as error:
            raise InvalidParams(f"in secureArguments: {error}") from None


def _check_secure(
    signature: Signature, arguments: Mapping[str, Any], secure: Mapping[str, Any], from_url: Mapping[str, str]
) -> None:
    for parameter in signature.parameters:
        name = parameter.name
        if not parameter.secure and name in secure:
            raise InvalidParams(f'parameter "{name}" is not secure; pass it in arguments')
        # A secure value in the wrong place is the binder's to refuse, as an error that the model sees.
        if (
            parameter.secure
            and secure.get(name) is None
            and arguments.get(name) is None
            and name not in from_url
        ):
            raise InvalidParams(f'secure parameter "{name}" is required in secureArguments')
