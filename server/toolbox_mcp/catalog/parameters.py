"""A tool's or prompt's parameters, prepared once: their JSON Schemas, and the binding of arguments."""

import json
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from toolbox_mcp.plugin import ArgumentError, Parameter
from toolbox_mcp.plugin.parameters import Item
from toolbox_mcp.plugin.values import (
    BadValue,
    Check,
    choices_of,
    default_error,
    element_rules,
    escaped,
    from_text,
    rounded,
    unquoted,
    value_check,
)

_SCHEMA_TYPES = {"float": "number", "map": "object", "any": None}
_NULL_MEANS = "Null is sent as null, which may clear a stored value; to keep it, leave this out."
_NOTHING: Mapping[str, Any] = {}


class MissingToken(ArgumentError):
    """A parameter is filled from a token that the caller did not send."""


class _Slot(NamedTuple):
    name: str
    parameter: Parameter
    check: Check
    default: Any
    ordinary: bool


class Signature:
    __slots__ = (
        "_encoded_schema",
        "_escaped",
        "_floats",
        "_free_schema",
        "_names",
        "_slots",
        "parameters",
        "secure_names",
        "trusted_names",
    )

    def __init__(
        self,
        parameters: Sequence[Parameter],
        free_schema: Mapping[str, Any] | None = None,
        *,
        exact: bool = False,
        bound_in_sql: Sequence[Parameter] = (),
    ) -> None:
        """With `exact`, a number that a float would round stays a Decimal."""
        self.parameters = parameters = tuple(map(_with_usable_default, parameters))
        self.secure_names = tuple(each.name for each in parameters if each.secure)
        trusted = [each.name for each in parameters if each.secure or each.auth_services]
        self.trusted_names = (
            *trusted,
            *(each.name for each in parameters if each.value_from_param in trusted),
        )
        """Values from the application or a token, and their copies: never screened, audited or shown."""
        self._free_schema = free_schema
        self._encoded_schema = b""
        self._names = frozenset(each.name for each in parameters)
        self._escaped = tuple(each for each in parameters if _escapes(each))
        # Copies come last, so that what they copy is already bound.
        ordered = sorted(parameters, key=lambda each: each.value_from_param is not None)
        self._slots = tuple(_slot(each, exact=exact) for each in ordered)
        self._floats = tuple(each.name for each in bound_in_sql if _holds_floats(each))

    @property
    def auth_parameters(self) -> dict[str, list[str]]:
        """The auth services of each parameter that a claim fills."""
        return {
            each.name: [reference.name for reference in each.auth_services]
            for each in self.parameters
            if each.auth_services
        }

    @property
    def choices(self) -> dict[str, list[Any]]:
        """The values of each scalar parameter that lists them, whether or not its schema has an `enum`."""
        scalars = (each for each in self.parameters if not (element_rules(each) or each.value_from_param))
        return {each.name: choices for each in scalars if (choices := choices_of(each))}

    @property
    def ordinary_names(self) -> list[str]:
        """The parameters whose value the model or the URL chooses."""
        return [slot.name for slot in self._slots if slot.ordinary]

    def undeclared(self, arguments: Mapping[str, Any]) -> Sequence[str]:
        """The names that `bind` would pass over."""
        if self._names.issuperset(arguments) or self._free_schema is not None:
            return ()
        return [name for name in arguments if name not in self._names]

    def input_schema(self, bound_in_url: Collection[str] = ()) -> Mapping[str, Any]:
        if self._free_schema is not None:
            return self._free_schema
        return _object_schema(
            [
                each
                for each in self.parameters
                if not (each.secure or each.value_from_param or each.name in bound_in_url)
            ]
        )

    @property
    def encoded_schema(self) -> bytes:
        self._encoded_schema = self._encoded_schema or msgspec.json.encode(self.input_schema())
        return self._encoded_schema

    def secure_schema(self) -> Mapping[str, Any] | None:
        return (
            _object_schema([each for each in self.parameters if each.secure]) if self.secure_names else None
        )

    def bind(
        self,
        arguments: Mapping[str, Any],
        secure: Mapping[str, Any] = _NOTHING,
        from_url: Mapping[str, str] = _NOTHING,
        claims_by_service: Mapping[str, Mapping[str, Any]] = _NOTHING,
    ) -> dict[str, Any]:
        """Every parameter's checked value, not yet escaped. Raises ArgumentError."""
        if self._free_schema is not None:
            return {name: rounded(value) for name, value in arguments.items()}
        bound: dict[str, Any] = {}
        for name, parameter, check, default, ordinary in self._slots:
            try:
                value = arguments.get(name)
                if not ordinary:
                    value = _protected(parameter, value, name in from_url, secure, claims_by_service, bound)
                elif name in from_url:
                    if value is not None:
                        raise BadValue("is bound in the URL, and cannot also be an argument")
                    value = from_text(parameter, from_url[name])
                if value is not None:
                    try:
                        bound[name] = check(value)
                    except BadValue:
                        # A claim or a copy was sent by no client, and "7" and "7.0" may be two users.
                        if not (ordinary or parameter.secure):
                            raise
                        bound[name] = check(unquoted(parameter, value))
                elif parameter.keeps_null and (name in arguments or not parameter.required):
                    bound |= {name: None} if name in arguments else {}
                elif default is not None or not parameter.required:
                    bound[name] = default
                else:
                    raise BadValue("is required")
            except BadValue as error:
                raise ArgumentError(f'parameter "{name}" {error}') from None
        return bound

    def typed(self, texts: Mapping[str, Any]) -> dict[str, Any]:
        """Arguments that MCP can send only as strings, read as their declared types."""
        return {
            each.name: from_text(each, texts[each.name]) for each in self.parameters if each.name in texts
        }

    def escape(self, bound: Mapping[str, Any]) -> Mapping[str, Any]:
        """The last step, so that policies and screening see values as the caller gave them."""
        if not (self._escaped or self._floats):
            return bound
        return {
            **bound,
            **{each.name: escaped(each, bound[each.name]) for each in self._escaped},
            **{name: _as_fractions(bound[name]) for name in self._floats if name in bound},
        }


def _holds_floats(item: Item) -> bool:
    inner = element_rules(item)
    return _holds_floats(inner) if inner else item.type == "float"


def _as_fractions(value: Any) -> Any:
    """A database would divide an integer as one, and make 0 of 10 / 100."""
    if type(value) is int:
        return float(value) if abs(value) < 2**53 else Decimal(value)
    if isinstance(value, dict):
        return {key: _as_fractions(each) for key, each in value.items()}
    return list(map(_as_fractions, value)) if isinstance(value, list) else value


def _with_usable_default(parameter: Parameter) -> Parameter:
    """Its default has the declared type, or is gone if the parameter's own rules refuse it."""
    if parameter.default is None:
        return parameter
    if default_error(parameter, parameter):
        return parameter.model_copy(update={"default": None, "required": True})
    return parameter.model_copy(update={"default": from_text(parameter, parameter.default)})


def _escapes(item: Item) -> bool:
    return item.escape is not None or (item.items is not None and _escapes(item.items))


def _rounding(check: Check) -> Check:
    return lambda value: rounded(check(value))


def _slot(parameter: Parameter, *, exact: bool) -> _Slot:
    check = value_check(parameter)
    if not exact and (element_rules(parameter) or parameter).type not in ("string", "integer", "boolean"):
        check = _rounding(check)
    default = None if parameter.default is None else check(parameter.default)
    ordinary = not (parameter.secure or parameter.auth_services or parameter.value_from_param)
    return _Slot(parameter.name, parameter, check, default, ordinary)


def _protected(
    parameter: Parameter,
    argument: Any,
    in_url: bool,
    secure: Mapping[str, Any],
    claims_by_service: Mapping[str, Mapping[str, Any]],
    bound: Mapping[str, Any],
) -> Any:
    """The value of a parameter that the model may not choose."""
    if in_url:
        raise BadValue("cannot be set in the URL")
    if parameter.auth_services:
        return _claim(parameter, claims_by_service)
    if parameter.value_from_param:
        if argument is not None:
            raise BadValue("is derived from another parameter, and cannot be set")
        return bound[parameter.value_from_param]
    if argument is not None:
        raise BadValue("is secure, and must be passed in secureArguments")
    return secure.get(parameter.name)


def _claim(parameter: Parameter, claims_by_service: Mapping[str, Mapping[str, Any]]) -> Any:
    for reference in parameter.auth_services:
        if reference.name in claims_by_service:
            value = claims_by_service[reference.name].get(reference.field)
            if value is None:
                raise BadValue(f'needs the claim "{reference.field}", which the token lacks')
            return value
    services = " or ".join(reference.name for reference in parameter.auth_services)
    raise MissingToken(f'parameter "{parameter.name}" needs a valid token from {services}')


def _object_schema(parameters: Sequence[Parameter]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {each.name: _parameter_schema(each) for each in parameters},
        "required": [each.name for each in parameters if each.required and each.default is None],
    }


def _parameter_schema(parameter: Parameter) -> dict[str, Any]:
    description = parameter.description
    if choices := _choices_in_words(parameter):
        description = f"{description.rstrip()} {choices}".lstrip()
    schema = _schema(parameter) | {"description": description}
    if parameter.keeps_null:
        # Google's SDKs and Gemini take neither a list of types nor anyOf.
        schema |= {"description": f"{description.rstrip()} {_NULL_MEANS}".lstrip(), "nullable": True}
    if parameter.default is not None:
        schema["default"] = parameter.default
    if parameter.header:
        schema["x-mcp-header"] = parameter.header
    return schema


def _schema(item: Item) -> dict[str, Any]:
    inner = element_rules(item)
    keywords = {
        "type": _SCHEMA_TYPES.get(item.type, item.type),
        "description": item.description or None,
        "enum": _enum(item),
        "minimum": item.min_value,
        "maximum": item.max_value,
        "items": _schema(inner) if inner and item.type == "array" else None,
        # Absent means true, which google-genai cannot read.
        "additionalProperties": _schema(inner) if inner and item.type == "map" else None,
    }
    return {key: value for key, value in keywords.items() if value is not None}


def _enum(item: Item) -> list[Any] | None:
    """Only for strings that are not empty: for any other `enum`, Gemini refuses the whole request."""
    choices = choices_of(item) if item.type == "string" else None
    return choices if choices and "" not in choices else None


def _choices_in_words(item: Item, *, is_element: bool = False) -> str:
    """A sentence for the allowed values that no `enum` holds."""
    inner = element_rules(item)
    if (choices := choices_of(item)) and not _enum(item):
        listed = ", ".join(json.dumps(choice, ensure_ascii=False, default=str) for choice in choices)
        return f"Allowed {'elements' if inner or is_element else 'values'}: {listed}."
    return _choices_in_words(inner, is_element=True) if inner else ""
