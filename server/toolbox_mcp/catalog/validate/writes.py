"""Checks a tool's `approval` and `once` against the catalog's auth services, and prepares them for calls."""

import hashlib
import re
from collections.abc import Collection, Iterator

from toolbox_mcp import reasons
from toolbox_mcp.access.conditions import compile_condition
from toolbox_mcp.access.config import Subject
from toolbox_mcp.catalog.model import WriteGuards
from toolbox_mcp.catalog.problems import Finding, suggestion
from toolbox_mcp.plugin import ConfigError, ToolConfig
from toolbox_mcp.sources.sql.write_config import (
    Approver,
    DecideProposalConfig,
    ListProposalsConfig,
    WriteToolConfig,
)

_ARGUMENT = re.compile(r"""\barguments\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*['"](.+?)['"])""")
_WHAT_IT_DOES = {"source", "statement", "steps", "parameters", "approval", "confirm"}


def approval_arguments(config: ToolConfig) -> set[str]:
    """The arguments that the approval's condition reads."""
    condition = config.approval.condition if isinstance(config, WriteToolConfig) and config.approval else None
    return {dotted or indexed for dotted, indexed in _ARGUMENT.findall(condition or "")}


def write_guards(config: ToolConfig) -> WriteGuards | None:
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
        if unknown := sorted(approval_arguments(config).difference(declared)):
            raise ValueError(f"reads {unknown[0]}, which is no parameter{suggestion(unknown[0], declared)}")
    except ValueError as error:
        raise ConfigError(f"approval.condition {error}", "approval", "condition") from None
    for_all_rows = [_subject(each) for each in approval.approvers if each.all_rows]
    return WriteGuards(digest, condition, list(map(_subject, approval.approvers)), for_all_rows)


def _subject(approver: Approver) -> Subject:
    return Subject.model_validate(approver.model_dump(by_alias=True, exclude_none=True, exclude={"all_rows"}))


def identity_faults(config: ToolConfig, services: Collection[str]) -> Iterator[Finding]:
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
