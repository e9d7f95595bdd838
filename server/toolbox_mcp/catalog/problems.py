"""What is wrong with a definition, and where."""

from dataclasses import dataclass
from typing import Literal

FieldPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]
Reason = Literal["Invalid", "MissingReference", "NameClash"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault in one definition, apart from where the definition stands."""

    message: str
    path: FieldPath = ()
    reason: Reason = "Invalid"
    severity: Severity = "error"


@dataclass(frozen=True, slots=True)
class Problem:
    """An error keeps its object from being served, except that a group still serves its sound members."""

    severity: Severity
    kind: str
    name: str
    message: str
    reason: Reason = "Invalid"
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


def dotted(path: FieldPath) -> str:
    """A path as people write it: `parameters[0].name`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
