"""Checks a tool by itself, with the guards on its write, and then its references."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import msgspec

from toolbox_mcp import reasons
from toolbox_mcp.access import Target
from toolbox_mcp.access.conditions import compile_condition
from toolbox_mcp.access.config import Subject
from toolbox_mcp.catalog import types
from toolbox_mcp.catalog.model import Document, ResourceEntry, SourceEntry, ToolEntry, WriteGuards
from toolbox_mcp.catalog.parameters import Signature
from toolbox_mcp.catalog.problems import Finding, InvalidDefinition, parse, suggestion
from toolbox_mcp.catalog.validate.checker import type_name
from toolbox_mcp.catalog.validate.context import (
    ValidationContext,
    arguments_read,
    implied_limits,
    limits_in_force,
)
from toolbox_mcp.catalog.validate.parameters import check_declarations
from toolbox_mcp.catalog.validate.sources import embedding_natively
from toolbox_mcp.embeddings import OpenAIModel
from toolbox_mcp.plugin import BuildContext, ConfigError, Limits, SourceConfig, Tool, ToolConfig
from toolbox_mcp.plugin.call import LimitsConfig
from toolbox_mcp.sources.registry import NATIVE_SOURCES
from toolbox_mcp.sources.sql.config import (
    Approver,
    DecideProposalConfig,
    ListProposalsConfig,
    SqlSourceConfig,
    SqlToolConfig,
    WriteToolConfig,
)
from toolbox_mcp.templates import Template, TemplateError

READ_ONLY_SQL = "readOnlySql"
"""The operator sets this on a tool that must not write, though its source's other tools may."""

_UNDECIDED = (
    "it runs what a caller writes, and this type of tool cannot be kept from writing; "
    "set readOnly: false on Source {} to allow that, or readOnly: true if its type supports it"
)

_WHAT_IT_DOES = {"source", "statement", "steps", "parameters", "approval", "confirm"}


class _Built(msgspec.Struct, frozen=True):
    config: ToolConfig
    tool: Tool
    signature: Signature
    confirmation: Template | None
    guards: WriteGuards | None


def check_tool(
    document: Document, validation: ValidationContext, resources: Mapping[str, ResourceEntry]
) -> ToolEntry | None:
    checker = validation.checker
    body = {field: value for field, value in document.body.items() if field != READ_ONLY_SQL}
    native, delegated = validation.embedding_models.named_in(body)
    key = None
    if body.get("source") is not None:
        resolved = validation.sources.resolve(document, delegated=delegated)
        if isinstance(resolved, Finding):
            checker.check(document, lambda _: _reject_without_source(body, resolved))
            return None
        key = resolved
    source = validation.sources.entries[key] if key else None
    if source and document.body.get(READ_ONLY_SQL):
        if (
            not (source.config.type in NATIVE_SOURCES and source.type.enforces_read_only)
            or source.type.holds_tools
        ):
            checker.report(document, Finding(_UNDECIDED.format(source.config.name), ("source",)))
            return None
        source = replace(source, config=source.config.model_copy(update={"read_only": True}))
    on, caps = source.config if source else None, validation.settings.limits
    most_rows = caps and caps.max_affected_rows
    read = validation.condition_arguments(document)
    built = checker.check(
        document,
        lambda context: _build(body, source, caps, native, read, context),
        on,
        most_rows,
        native,
        read,
    )
    if built is None:
        return None
    findings = list(_broken_references(built, validation, resources))
    findings += _identity_faults(built.config, validation.auth_services)
    if on and not document.is_rendered:
        findings += _claim_faults(on, built.config, validation.auth_services)
    checker.report(document, *findings)
    if any(finding.severity == "error" for finding in findings):
        return None
    config = built.config
    target = Target(
        kind="tool",
        name=config.name,
        toolsets=validation.toolsets_of("tools", config.name),
        source=config.source,
        labels=config.labels,
        read_only=built.tool.read_only or (source is not None and source.config.read_only),
        auth_required=config.auth_required,
        auth_mode=config.auth_mode,
        scopes_required=config.scopes_required,
        claims_from=next(filter(None, _claim_services(on)), None),
    )
    limits = _limits(config, on, caps)
    app_uri = resources[config.ui.resource].uri if config.ui else None
    return ToolEntry(
        config.name,
        config,
        built.tool,
        built.signature,
        key,
        limits,
        target,
        built.confirmation,
        app_uri,
        built.guards,
    )


def _claim_services(source: SourceConfig | None) -> set[str | None]:
    return source.claim_services if isinstance(source, SqlSourceConfig) else set()


def _claim_faults(source: SourceConfig, tool: ToolConfig, services: Collection[str]) -> Iterator[Finding]:
    """Any provider can put any tenant into the tokens that it signs."""
    wanted = _claim_services(source)
    named = sorted(filter(None, wanted))
    is_signed = isinstance(source, SqlSourceConfig) and not source.identity_is_forgeable
    where = f'the {"row filters" if is_signed else "claimSettings"} of source "{source.name}"'
    if len(named) > 1:
        yield Finding(f"{where} name {' and '.join(named)}; give them all one authService", ("source",))
    elif named and named[0] not in services:
        message = f'{where} name the auth service "{named[0]}", which does not exist'
        yield Finding(message + suggestion(named[0], services), ("source",), reasons.MISSING_REFERENCE)
    elif wanted and not named and len(services) > 1 and len(tool.auth_required) != 1:
        yield Finding(
            f"{where} must say whose claims count, since there are several auth services; "
            f"add authService: {' or '.join(sorted(services))} to {'rows' if is_signed else 'each'}",
            ("source",),
        )


def is_http_get(config: ToolConfig) -> bool:
    """Such a tool is taken to change no rows, though that is too weak a promise to call it read-only."""
    from toolbox_mcp.sources.http.config import HttpToolConfig  # Most catalogs never need it.

    return isinstance(config, HttpToolConfig) and config.method == "GET"


def _reject_without_source(body: Mapping[str, Any], missing: Finding) -> None:
    try:
        if likely := types.native_tool_type(type_name(body)):
            parse(likely.config, body)
    except InvalidDefinition as rejection:
        raise InvalidDefinition(*rejection.findings, missing) from None
    raise InvalidDefinition(missing)


def _limits(config: ToolConfig, source: SourceConfig | None, caps: LimitsConfig | None) -> Limits:
    return limits_in_force(caps, config.limits, source and source.limits, implied_limits(config, source))


def _build(
    body: Mapping[str, Any],
    source: SourceEntry | None,
    caps: LimitsConfig | None,
    models: Mapping[str, OpenAIModel],
    condition_arguments: Collection[str],
    context: BuildContext,
) -> _Built:
    name = type_name(body)
    if source is None:
        kind = types.sourceless_tool_type(name)
    else:
        kind = types.tool_type(name, source.type, source.config.type)
    config = parse(kind.config, body)
    if not (source and source.config.read_only):
        context.max_affected_rows = _limits(config, context.source, caps).max_affected_rows
    context.condition_arguments = {*condition_arguments, *_approval_arguments(config)}
    tool = kind.build(config, context)
    if context.max_affected_rows and not (tool.read_only or tool.rolls_back or is_http_get(config)):
        raise ConfigError(
            f"a tool of type {config.type} cannot enforce maxAffectedRows, which the tool, its source or "
            "the server's limits set; remove the limit, or serve the tool where it does not apply",
            "limits",
            "maxAffectedRows",
        )
    if not (config.description or tool.description or tool.provisional):
        raise ConfigError("description is required; it tells the model when to use the tool", "description")
    check_declarations(body, config, tool.parameters, context)
    if models:
        tool = embedding_natively(tool, models, source)
    bound = config.parameters if isinstance(config, SqlToolConfig) else ()
    exact = isinstance(config, SqlToolConfig) or config.type == "http"
    signature = Signature(tool.parameters, tool.input_schema, exact=exact, bound_in_sql=bound)
    return _Built(config, tool, signature, _confirmation(config, tool, signature), _write_guards(config))


def _confirmation(config: ToolConfig, tool: Tool, signature: Signature) -> Template | None:
    if config.confirm is None:
        return None
    try:
        template = Template(config.confirm.message)
    except TemplateError as error:
        raise ConfigError(f"confirm.message: {error}", "confirm", "message") from None
    shown = {each.name for each in signature.parameters} - set(signature.trusted_names)
    unknown = sorted(set(template.fields) - shown)
    if unknown and not (tool.provisional or tool.input_schema):
        message = f'confirm.message shows "{unknown[0]}", which is no ordinary parameter'
        raise ConfigError(message + suggestion(unknown[0], shown), "confirm", "message")
    return template


def _broken_references(
    built: _Built, validation: ValidationContext, resources: Mapping[str, ResourceEntry]
) -> Iterator[Finding]:
    config = built.config
    from_claims = (name for names in built.signature.auth_parameters.values() for name in names)
    for name in dict.fromkeys((*config.auth_required, *from_claims)):
        if name not in validation.auth_services:
            hint = suggestion(name, validation.auth_services)
            # Toolbox starts with such a tool and refuses its calls.
            yield Finding(
                f'auth service "{name}" does not exist, so no caller can pass it{hint}',
                ("authRequired",) if name in config.auth_required else ("parameters",),
                reasons.MISSING_REFERENCE,
                "error" if validation.checker.sandbox.confined else "warning",
            )
    for parameter in built.signature.parameters:
        if parameter.embedded_by and (message := validation.embedding_models.absence(parameter.embedded_by)):
            yield Finding(message, ("parameters",), reasons.MISSING_REFERENCE)
    if config.ui and not ((app := resources.get(config.ui.resource)) and app.config.ui):
        apps = [name for name, each in resources.items() if each.config.ui]
        message = f'ui.resource "{config.ui.resource}" is no resource with ui: true'
        yield Finding(
            message + suggestion(config.ui.resource, apps), ("ui", "resource"), reasons.MISSING_REFERENCE
        )


def _approval_arguments(config: ToolConfig) -> set[str]:
    """The arguments that the approval's condition reads."""
    condition = config.approval.condition if isinstance(config, WriteToolConfig) and config.approval else None
    return arguments_read(condition)


def _write_guards(config: ToolConfig) -> WriteGuards | None:
    """None for a tool that the pipeline runs in the plain way. Raises ConfigError."""
    if not isinstance(config, WriteToolConfig):
        for field in {"once", "approval"}.intersection(config.model_extra or ()):
            message = f"{field} needs a journal in the write's own transaction, which this tool cannot have"
            raise ConfigError(f"{message}; only the -sql tools of PostgreSQL, MySQL and SQLite can", field)
        if config.confirm and config.confirm.show:
            raise ConfigError(
                "confirm.show needs a write that can be tried and rolled back, as only the -sql tools of "
                "PostgreSQL, MySQL and SQLite can; remove it",
                "confirm",
                "show",
            )
        return WriteGuards() if isinstance(config, ListProposalsConfig | DecideProposalConfig) else None
    if not (config.show or config.once or config.approval):
        return None
    # Defaults are left out, so that a field which a later release adds voids no proposal.
    definition = config.model_dump_json(include=_WHAT_IT_DOES, exclude_defaults=True)
    digest = hashlib.sha256(definition.encode()).hexdigest()
    if not (approval := config.approval):
        return WriteGuards(digest)
    try:
        condition = compile_condition(approval.condition) if approval.condition else None
        if condition and "target" in condition.variables:
            raise ValueError("uses target, but the variables are claims and arguments")
        declared = [each.name for each in config.parameters]
        if unknown := sorted(_approval_arguments(config).difference(declared)):
            raise ValueError(f"reads {unknown[0]}, which is no parameter{suggestion(unknown[0], declared)}")
    except ValueError as error:
        raise ConfigError(f"approval.condition {error}", "approval", "condition") from None
    for_all_rows = [_subject(each) for each in approval.approvers if each.all_rows]
    return WriteGuards(digest, condition, list(map(_subject, approval.approvers)), for_all_rows)


def _subject(approver: Approver) -> Subject:
    return Subject.model_validate(approver.model_dump(by_alias=True, exclude_none=True, exclude={"all_rows"}))


def _identity_faults(config: ToolConfig, services: Collection[str]) -> Iterator[Finding]:
    if not isinstance(config, WriteToolConfig):
        return
    if (config.once or config.approval) and not services:
        field = "once" if config.once else "approval"
        message = f"{field} must tell callers apart, and there is no auth service; add one"
        yield Finding(message, (field,), reasons.MISSING_REFERENCE)
        return
    for index, approver in enumerate(config.approval.approvers if config.approval else ()):
        path, name = ("approval", "approvers", index), approver.auth_service
        if name and name not in services:
            message = f'auth service "{name}" does not exist{suggestion(name, services)}'
            yield Finding(message, path, reasons.MISSING_REFERENCE)
        elif not name and len(services) > 1:
            # Any provider can put any group into the tokens that it signs.
            edit = f"add authService: {' or '.join(sorted(services))}"
            yield Finding(f"an approver must say whose tokens count, since there are several; {edit}", path)
