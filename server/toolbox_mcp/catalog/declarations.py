"""The checks that tools and prompts share: their parameters, and the text that a model will read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from toolbox_mcp.catalog import parameter_rules
from toolbox_mcp.catalog.checking import Rejected
from toolbox_mcp.catalog.problems import FieldPath, Finding
from toolbox_mcp.plugin import BuildContext, Parameter
from toolbox_mcp.screening import suspicious_characters


def declared_parameters(body: Mapping[str, Any]) -> Iterator[tuple[FieldPath, Mapping[str, Any]]]:
    """Each parameter as written, in whichever of a type's lists it stands."""
    for key, value in body.items():
        if isinstance(value, list) and key.endswith(("arameters", "Params", "arguments")):
            yield from (((key, index), each) for index, each in enumerate(value) if isinstance(each, dict))


def check_declarations(
    body: Mapping[str, Any], parameters: Sequence[Parameter], context: BuildContext
) -> None:
    """Raises Rejected."""
    _warn_of_hidden_text(body, (), context)
    paths = {}
    for path, written in declared_parameters(body):
        paths[name := str(written.get("name"))] = path
        _warn_of_hidden_text(written, path, context)
        if "default" in written and written["default"] is None and written.get("required") is not False:
            advice = "write required: false to bind NULL when it is absent"
            context.warn(
                f'parameter "{name}" has default: null and stays required; {advice}', *path, "default"
            )
    for parameter in parameters:
        for doubt in parameter_rules.doubts(parameter):
            context.warn(f'parameter "{parameter.name}" {doubt}', *paths.get(parameter.name, ()))
    faults = [
        Finding(f'parameter "{parameter.name}" {fault}', paths.get(parameter.name, ()))
        for parameter, fault in parameter_rules.faults(parameters)
    ]
    if faults:
        raise Rejected(*faults)


def _warn_of_hidden_text(written: Mapping[str, Any], path: FieldPath, context: BuildContext) -> None:
    if found := suspicious_characters(str(written.get("description") or "")):
        context.warn(
            f"description holds characters that a reviewer cannot see but a model reads: {', '.join(found)}",
            *path,
            "description",
        )
    if isinstance(items := written.get("items"), Mapping):
        _warn_of_hidden_text(items, (*path, "items"), context)
