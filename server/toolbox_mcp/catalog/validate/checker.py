"""Runs the checks on each definition, gathers what they find, and reuses the work for unchanged ones."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from toolbox_mcp.catalog.model import Document
from toolbox_mcp.catalog.problems import FieldPath, Finding, InvalidDefinition, Problem, dotted
from toolbox_mcp.plugin import BuildContext, ConfigError, Sandbox

T = TypeVar("T")

_NEVER_BLANK = (
    *("access", "rateLimits", "screening", "mcpEnabled", "scopesRequired", "refuseIdTokens"),
    *("authRequired", "authServices", "confirm", "excludedValues", "allowedPaths"),
    *("readOnly", "claimSettings", "maxAffectedRows"),
    *("once", "approval", "journal", "show", "expect"),
)


class _Outcome(msgspec.Struct, frozen=True):
    inputs: tuple[Any, ...]
    value: Any
    findings: tuple[Finding, ...]


class Checker:
    def __init__(self, sandbox: Sandbox, earlier: Mapping[Any, _Outcome]) -> None:
        self.sandbox = sandbox
        self.problems: list[Problem] = []
        self.outcomes: dict[Any, _Outcome] = {}
        self._earlier = earlier
        self._sandboxes: dict[str, Sandbox] = {}

    def report(self, document: Document, *findings: Finding) -> None:
        self.problems.extend(map(document.problem, findings))

    def check(
        self,
        document: Document,
        build: Callable[[BuildContext], T],
        source: Any = None,
        *also_depends_on: Any,
        role: str = "",
    ) -> T | None:
        """What `build` makes of a definition, or None after reporting why it cannot."""
        sandbox = self._sandbox_of(document)
        key, inputs = (
            (role or document.kind, document.name),
            (document.body, sandbox, source, *also_depends_on),
        )
        outcome = self._earlier.get(key)
        # A failure is tried again, since it may have been for want of a file.
        if outcome is None or outcome.value is None or not _same(outcome.inputs, inputs):
            outcome = _run(build, BuildContext(sandbox, source, []), inputs)
        self.outcomes[key] = outcome
        if not (document.findings or outcome.findings):
            return outcome.value  # type: ignore[no-any-return]
        faulty = {finding.path for finding in document.findings if finding.severity == "error"}
        self.report(document, *document.findings, *(f for f in outcome.findings if f.path not in faulty))
        return None if faulty else outcome.value

    def _sandbox_of(self, document: Document) -> Sandbox:
        if self.sandbox.confined or not document.file:
            return self.sandbox
        if document.file not in self._sandboxes:
            self._sandboxes[document.file] = Sandbox(Path(document.file).absolute().parent)
        return self._sandboxes[document.file]


def type_name(body: Mapping[str, Any], default: str | None = None) -> str:
    name = body.get("type") or default
    if not isinstance(name, str):
        raise InvalidDefinition(Finding("type is required", ("type",)))
    return name


def blank_restrictions(written: Mapping[str, Any], path: FieldPath = ()) -> Iterator[Finding]:
    """Other blank keys count as absent. These would then restrict nothing, though they seem to."""
    for key in _NEVER_BLANK:
        if key in written and written[key] is None:
            yield Finding(
                f"{dotted((*path, key))} is blank; give it a value, or remove the key", (*path, key)
            )
    for key in "limits", "items", "confirm", "approval":
        if isinstance(inner := written.get(key), Mapping):
            yield from blank_restrictions(inner, (*path, key))
    for index, step in enumerate(steps if isinstance(steps := written.get("steps"), list) else ()):
        if isinstance(step, Mapping):
            yield from blank_restrictions(step, (*path, "steps", index))


def _same(earlier: tuple[Any, ...], now: tuple[Any, ...]) -> bool:
    # To Python, `default: 1` equals `default: true`.
    return earlier == now and (earlier[0] is now[0] or repr(earlier[0]) == repr(now[0]))


def _run(build: Callable[[BuildContext], Any], context: BuildContext, inputs: tuple[Any, ...]) -> _Outcome:
    value = None
    errors: tuple[Finding, ...] = ()
    try:
        value = build(context)
    except InvalidDefinition as rejection:
        errors = rejection.findings
    except ConfigError as error:
        errors = (Finding(str(error), error.path),)
    except Exception as error:
        # A fault in one type must not take the catalog down. Its text may quote a secret.
        errors = (Finding(f"checking it failed unexpectedly with {type(error).__name__}"),)
    warnings = (Finding(message, path, severity="warning") for message, path in context.warnings)
    return _Outcome(inputs, value, (*errors, *warnings))
