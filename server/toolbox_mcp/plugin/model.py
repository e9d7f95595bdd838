"""The base of every configuration model, and the field types that they share."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, WithJsonSchema, model_validator
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """Frozen, camelCase in files, strict about unknown keys, and silent about values in errors."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        coerce_numbers_to_str=True,
        defer_build=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        populate_by_name=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and None in fields.values():
            return {key: value for key, value in fields.items() if value is not None}
        return fields


class Restriction(Model):
    """Elsewhere a blank key counts as absent. Here that would widen a rule, so it is an error."""

    @model_validator(mode="wrap")
    @classmethod
    def _check_no_blank(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        for key, value in fields.items() if isinstance(fields, dict) else ():
            if value is None:
                raise ValueError(f"{key} is blank; give it a value, or remove the key")
        return validate(fields)


def as_text(value: Any) -> Any:
    """Spell a YAML number or boolean as it was typed; leave anything else alone."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, int | float) else value


_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_DURATION_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h)"
DURATION_PATTERN = f"({_DURATION_PART})+"


def parse_duration(value: Any) -> float:
    """Seconds in a Go-style duration such as `1m30s`."""
    if not isinstance(value, str) or not re.fullmatch(f"(?:{_DURATION_PART}){{1,8}}", value):
        raise ValueError("must be a duration with a unit, such as 500ms, 30s or 1h30m")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_DURATION_PART, value))


_BYTE_SIZE = r"([0-9]{1,15}) ?([kKMG]i?)?B?"


def _parse_byte_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(_BYTE_SIZE, value)
    if not match:
        raise ValueError("must be a number of bytes, or a size such as 512KiB or 8MiB")
    amount, unit = match.groups()
    if not unit:
        return int(amount)
    return int(amount) * (1024 if unit.endswith("i") else 1000) ** ("KMG".index(unit[0].upper()) + 1)


Text = Annotated[str, BeforeValidator(as_text)]
"""A string that may be typed as a bare number or boolean."""

Secret = Annotated[SecretStr, BeforeValidator(as_text)]
"""A credential. The server removes its value from whatever it reports about the source."""

Duration = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(parse_duration),
    WithJsonSchema({"type": "string", "pattern": f"^{DURATION_PATTERN}$"}),
]
"""Seconds, written as `30s` or `1h30m`."""

ByteSize = Annotated[
    int,
    Field(gt=0),
    BeforeValidator(_parse_byte_size),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": f"^{_BYTE_SIZE}$"}),
]
