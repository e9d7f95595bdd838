"""What is wrong with a definition, and where.

A check yields a `Finding`, which knows only the field, and so stays true when its definition moves. The
definition's `Document` adds the object, file and line, and that `Problem` is what people see. No message
shows a value, which may be a password.
"""

import difflib
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import msgspec
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolbox_mcp import reasons
from toolbox_mcp.plugin.errors import ToolboxError

ModelT = TypeVar("ModelT", bound=BaseModel)

FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]

_PLAIN_WORDS = {
    "missing": "is required",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "dict_type": "must be a map",
    "mapping_type": "must be a map",
    "model_type": "must be a map",
    "string_type": "must be text",
    "int_parsing": "must be a whole number",
    "bool_parsing": "must be true or false",
}


class Finding(msgspec.Struct, frozen=True):
    """A fault in one definition, apart from where the definition stands."""

    message: str
    path: FieldPath = ()
    reason: str = reasons.INVALID
    severity: Severity = "error"


class Problem(msgspec.Struct, frozen=True):
    """An error keeps its object from being served, except that a group still serves its sound members."""

    severity: Severity
    kind: str
    name: str
    message: str
    reason: str = reasons.INVALID
    path: FieldPath = ()
    file: str = ""
    line: int = 0
    id: str = ""

    @property
    def object(self) -> str:
        return f"{self.kind}/{self.name}" if self.name else self.kind

    def as_json(self) -> dict[str, str | int]:
        """As both `validate` commands print it."""
        return {key: getattr(self, key) for key in ("severity", "object", "file", "line", "message")}

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        subject = "" if self.kind == "file" else self.id or self.object
        return ": ".join(filter(None, (place, subject, self.message)))


class Lines(msgspec.Struct):
    """The line of a value, and those of the values inside it."""

    line: int
    children: dict[Any, "Lines | int"]

    def under(self, key: str | int) -> "Lines":
        child = self.children.get(key, self.line)
        return Lines(child, {}) if isinstance(child, int) else child

    def at(self, path: Iterable[str | int]) -> int:
        """The line of the deepest step of `path` that exists."""
        lines = self
        for key in path:
            lines = lines.under(key)
        return lines.line


class InvalidDefinition(ToolboxError):
    """A check found one or more faults. A type, which stops at its first, raises ConfigError."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(findings[0].message)
        self.findings = findings


class UnreadableCatalog(ToolboxError):
    """Too little could be read to serve anything safely. A running server keeps its last catalog."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


def file_problem(file: object, message: str, line: int = 0) -> Problem:
    return Problem("error", "file", str(file), message, file=str(file), line=line)


def dotted(path: FieldPath) -> str:
    """A path as people write it: `parameters[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def suggestion(word: str, known: Iterable[str]) -> str:
    """`; did you mean "x"?`, or nothing."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:200], spellings, n=1, cutoff=0.7)
    return f'; did you mean "{spellings[nearest[0]]}"?' if nearest else ""


def parse(model: type[ModelT], body: Mapping[str, Any]) -> ModelT:
    """Raises InvalidDefinition, with messages that say what to do."""
    try:
        return model.model_validate(body, by_name=False)
    except ValidationError as error:
        raise InvalidDefinition(*_explain(error, model)) from None


def _explain(error: ValidationError, model: type[BaseModel]) -> list[Finding]:
    found = error.errors(include_input=False, include_url=False)
    # pydantic also calls a list too short when its only element is faulty.
    holders = {details["loc"][:length] for details in found for length in range(len(details["loc"]))}
    return [
        _finding(each, model) for each in found if each["type"] != "too_short" or each["loc"] not in holders
    ]


def _finding(details: ErrorDetails, model: type[BaseModel]) -> Finding:
    path = details["loc"]
    if details["type"] == "extra_forbidden":
        key, known = str(path[-1]), _keys_at(model, path[:-1])
        homes = [each for each in known if key in _keys_at(model, (*path[:-1], each))]
        hint = suggestion(key, known) or (f"; does it belong under {' or '.join(homes)}?" if homes else "")
        return Finding(f'unknown field "{dotted(path)}"{hint}', path)
    if details["type"] in ("too_short", "string_too_short") and details["ctx"]["min_length"] == 1:
        return Finding(f"{dotted(path)} must not be empty", path)
    if details["type"] in _PLAIN_WORDS:
        return Finding(f"{dotted(path)} {_PLAIN_WORDS[details['type']]}", path)
    message = details["msg"].removeprefix("Value error, ")
    for subject in ("Input should ", "String should "):
        message = message.replace(subject, "must ", 1)
    separator = " " if message.startswith("must ") else ": "
    return Finding(separator.join(filter(None, (dotted(path), message))), path)


def _keys_at(model: type[BaseModel], path: FieldPath) -> list[str]:
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for index, step in enumerate(path):
        if step in fields:
            inner = next(models_in(fields[str(step)].annotation), None)
            return _keys_at(inner, path[index + 1 :]) if inner else []
    return list(fields)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The models that a field holds, in whatever list or union."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)
