"""Checks declared parameters, by themselves and against each other, and the text that a model will read."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from toolbox_mcp.catalog.problems import FieldPath, Finding, InvalidDefinition, suggestion
from toolbox_mcp.catalog.types import declared_parameters
from toolbox_mcp.catalog.validate.checker import blank_restrictions
from toolbox_mcp.plugin import BuildContext, Model, Parameter, ToolConfig
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.plugin.values import default_error, is_broken_pattern

_TYPES_BY_FIELD = {
    "min_value": ("minValue", ("integer", "float")),
    "max_value": ("maxValue", ("integer", "float")),
    "escape": ("escape", ("string",)),
    "items": ("items", ("array",)),
    "value_type": ("valueType", ("map",)),
    "header": ("header", ("string", "integer", "boolean")),
}
# What the APIs of Anthropic, OpenAI and Gemini all take. One other name fails a model's whole request.
_PORTABLE_TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PORTABLE_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


# Control, format (zero-width, direction and tag characters), private-use, surrogate and line separators.
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Co", "Cs", "Zl", "Zp"}
_BLANK_LETTERS = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_EMOJI_SELECTORS = "\ufe0e\ufe0f"
# One joiner between two emoji, or between letters of a script such as Persian, is part of their spelling.
_ORDINARY_JOINER = re.compile(r"(?<=[^\0-\x7f\u200c\u200d])[\u200c\u200d](?=[^\0-\x7f\u200c\u200d])")


def check_declarations(
    body: Mapping[str, Any], config: Model, parameters: Sequence[Parameter], context: BuildContext
) -> None:
    """Raises InvalidDefinition."""
    _warn_of_hidden_text(body, (), context)
    paths = {}
    errors = list(blank_restrictions(body))
    for path, written in declared_parameters(body, type(config)):
        paths[name := str(written.get("name"))] = path
        _warn_of_hidden_text(written, path, context)
        errors += [*blank_restrictions(written, path), *_empty_allowed_values(name, written, path)]
        if "default" in written and written["default"] is None and written.get("required") is not False:
            advice = "write required: false to bind NULL when it is absent"
            context.warn(
                f'parameter "{name}" has default: null and stays required; {advice}', *path, "default"
            )
    for parameter in parameters:
        for warning in _warnings(parameter):
            context.warn(f'parameter "{parameter.name}" {warning}', *paths.get(parameter.name, ()))
    if isinstance(config, ToolConfig):
        _warn_of_refused_names(config.name, parameters, paths, context)
    errors += [
        Finding(f'parameter "{parameter.name}" {error}', paths.get(parameter.name, ()))
        for parameter, error in _errors(parameters)
    ]
    if errors:
        raise InvalidDefinition(*errors)


def _warn_of_refused_names(
    tool: str, parameters: Sequence[Parameter], paths: Mapping[str, FieldPath], context: BuildContext
) -> None:
    if not _PORTABLE_TOOL_NAME.fullmatch(tool):
        advice = "use at most 64 letters, digits, _ and -, and start with a letter"
        context.warn(f"common clients refuse this name; {advice}", "name")
    for each in parameters:
        if not (each.secure or each.value_from_param or _PORTABLE_PARAMETER_NAME.fullmatch(each.name)):
            advice = "use at most 64 ASCII letters, digits, _, - and ."
            context.warn(
                f'parameter "{each.name}" has a name that common clients refuse; {advice}',
                *paths.get(each.name, ()),
            )


def _warn_of_hidden_text(written: Mapping[str, Any], path: FieldPath, context: BuildContext) -> None:
    if found := suspicious_characters(str(written.get("description") or "")):
        context.warn(
            f"description holds characters that a reviewer cannot see but a model reads: {', '.join(found)}",
            *path,
            "description",
        )
    if isinstance(items := written.get("items"), Mapping):
        _warn_of_hidden_text(items, (*path, "items"), context)


def suspicious_characters(text: str) -> list[str]:
    """Each invisible or control character once, as `U+200B ZERO WIDTH SPACE`."""
    return [
        f"U+{ord(character):04X} {unicodedata.name(character, 'control character')}"
        for character in sorted(set(_ORDINARY_JOINER.sub("", text)) - {"\t", "\n", "\r"})
        if _is_hidden(character)
    ]


def _is_hidden(character: str) -> bool:
    return (
        unicodedata.category(character) in _HIDDEN_CATEGORIES
        or character in _BLANK_LETTERS
        or ("VARIATION SELECTOR" in unicodedata.name(character, "") and character not in _EMOJI_SELECTORS)
    )


def _empty_allowed_values(name: str, written: Mapping[str, Any], path: FieldPath) -> Iterator[Finding]:
    if "allowedValues" in written and not written["allowedValues"]:
        yield Finding(
            f'parameter "{name}" has an empty allowedValues; list the values, or remove the key to allow any',
            (*path, "allowedValues"),
        )
    if isinstance(items := written.get("items"), Mapping):
        yield from _empty_allowed_values(name, items, (*path, "items"))


def _errors(parameters: Sequence[Parameter]) -> Iterator[tuple[Parameter, str]]:
    names: set[str] = set()
    headers: set[str] = set()
    given = [
        parameter.name for parameter in parameters if not (parameter.value_from_param or parameter.keeps_null)
    ]
    for parameter in parameters:
        if parameter.name in names:
            yield parameter, "is declared twice"
        names.add(parameter.name)
        if parameter.header:
            if parameter.header.lower() in headers:
                yield parameter, "has the same header as another parameter"
            headers.add(parameter.header.lower())
        found = [*_item_errors(parameter), *_origin_errors(parameter, given)]
        for error in found or _default_errors(parameter):
            yield parameter, error


def _warnings(parameter: Parameter) -> Iterator[str]:
    for entry in parameter.allowed_values:
        if is_broken_pattern(entry):
            yield f'lists "{entry}", which is no valid RE2 pattern and so matches only itself'
    # Toolbox serves such a tool, and fails only the calls that leave the argument out.
    is_sound = not any(_item_errors(parameter)) and not any(_default_errors(parameter))
    if is_sound and (error := default_error(parameter, parameter)):
        yield f"is required, because its default {error}"


def _item_errors(item: Item) -> Iterator[str]:
    for field in item.model_fields_set & _TYPES_BY_FIELD.keys():
        key, types = _TYPES_BY_FIELD[field]
        if item.type not in types:
            yield f"has {key}, which applies only to the type {' or '.join(types)}"
    if item.type == "array" and item.items is None:
        yield "is an array and needs items, such as `items: {type: string}`"
    if item.min_value is not None and item.max_value is not None and item.min_value > item.max_value:
        yield "has a minValue above its maxValue"
    for entry in filter(is_broken_pattern, item.excluded_values):
        yield f'excludes "{entry}", which is no valid RE2 pattern; {_pattern_advice(entry)}'
    if item.items:
        yield from (f"has items, and each {error}" for error in _item_errors(item.items))


def _pattern_advice(entry: str) -> str:
    literal = f"'{re.escape(entry)}' for that very text"
    if entry.startswith("*") and not is_broken_pattern(f".{entry}"):
        return f"write '.{entry}' if the star means any text, or {literal}"
    return f"mend it, or write {literal}"


def _origin_errors(parameter: Parameter, given: Collection[str]) -> Iterator[str]:
    origin = parameter.value_from_param
    if parameter.secure and (parameter.default is not None or not parameter.required):
        yield "is secure, so it can have neither a default nor required: false"
    if parameter.secure + bool(parameter.auth_services) + bool(origin) > 1:
        yield "can have only one of secure, authServices and valueFromParam"
    if parameter.header and (parameter.secure or parameter.auth_services or origin):
        yield "is not an ordinary argument, so it cannot have a header"
    is_plain = parameter.default is None and not (parameter.secure or parameter.auth_services or origin)
    if parameter.keeps_null and (parameter.escape or not is_plain):
        yield "is nullable, so it can have no default, escape, secure, authServices or valueFromParam"
    if origin and origin not in given:
        yield f'copies "{origin}", which is no parameter with a value of its own{suggestion(origin, given)}'


def _default_errors(parameter: Parameter) -> Iterator[str]:
    if parameter.default is not None and (error := default_error(parameter, _types_of(parameter))):
        yield f"has a default that {error}"


def _types_of(item: Item) -> Item:
    items = item.items and _types_of(item.items)
    return Item.model_construct(type=item.type, items=items, value_type=item.value_type)
