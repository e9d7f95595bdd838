"""The tree of a parsed template. Each node knows how to run itself."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

from toolbox_mcp.templates.errors import MAX_STEPS, AbsentValue, RenderError, check_size
from toolbox_mcp.templates.formatting import kind_of, to_text

_CHARACTERS_A_STEP = 256

OnAbsent = Literal["print", "only as json", "refuse"]
"""What a render does when it is to print an absent value. `json` prints one as null."""


class Output(msgspec.Struct, frozen=True):
    """A value that an action printed, and how Go spells it."""

    value: Any
    text: str
    name: str | None = None
    """The field that it came from, if the action is only that."""
    absent: AbsentValue | None = None
    """Set if it is the null that `json` made of an absent value, under "only as json"."""
    action: "Print | None" = None


class Rendering:
    """The state of one render."""

    __slots__ = ("_size", "_steps", "absent", "on_absent", "parts", "variables")

    def __init__(self, values: Mapping[str, Any], on_absent: OnAbsent) -> None:
        self.on_absent = on_absent
        self.absent: AbsentValue | None = None
        self.variables: dict[int, Any] = {0: values}
        self.parts: list[str | Output] = []
        self._size = self._steps = 0

    def write(self, part: str | Output, size: int) -> None:
        self._size += size
        check_size(self._size)
        self.parts.append(part)

    def spend(self, steps: int) -> None:
        """Rendering holds the event loop, so work is bounded even when it prints nothing."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise RenderError(f"it takes more than {MAX_STEPS} steps")


class Expression(Protocol):
    def evaluate(self, rendering: Rendering, dot: Any) -> Any: ...


class Node(Protocol):
    def run(self, rendering: Rendering, dot: Any) -> str | None:
        """Returns `break` or `continue` to leave the enclosing range's body."""


def run_nodes(nodes: Sequence[Node], rendering: Rendering, dot: Any) -> str | None:
    rendering.spend(len(nodes) or 1)
    for node in nodes:
        if jump := node.run(rendering, dot):
            return jump
    return None


class Constant(msgspec.Struct, frozen=True):
    value: Any

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        return self.value


class Dot:
    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        return dot


class Variable(msgspec.Struct, frozen=True):
    slot: int

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        return rendering.variables.get(self.slot)


class Field(msgspec.Struct, frozen=True):
    target: Expression
    names: Sequence[str]

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        value = self.target.evaluate(rendering, dot)
        for name in self.names:
            if value is None:
                break
            if not isinstance(value, (dict, Mapping)):  # Asking only for a Mapping is slow.
                raise RenderError(f"a value of type {kind_of(value)} has no field {name}")
            value = value.get(name)
        return value


class Printed(msgspec.Struct, frozen=True):
    """A value that is about to become text."""

    value: Expression
    as_json: bool = False

    @property
    def name(self) -> str | None:
        return ".".join(self.value.names) if isinstance(self.value, Field) else None

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        value = self.value.evaluate(rendering, dot)
        # A null that the author wrote, or that the caller put in a list, was given.
        if value is not None or isinstance(self.value, Constant | Dot):
            return value
        if rendering.on_absent == "print":
            return None
        if rendering.on_absent == "only as json" and self.as_json:
            rendering.absent = AbsentValue(self.name)
            return None
        raise AbsentValue(self.name)


class Apply(msgspec.Struct, frozen=True):
    function: Callable[..., Any]
    arguments: Sequence[Expression]

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        arguments = [argument.evaluate(rendering, dot) for argument in self.arguments]
        read = sum(len(argument) for argument in arguments if isinstance(argument, str))
        rendering.spend(len(arguments) + read // _CHARACTERS_A_STEP)
        result = self.function(*arguments)
        if isinstance(result, str | list):
            check_size(len(result))
            rendering.spend(len(result) // _CHARACTERS_A_STEP)
        return result


class ShortCircuit(msgspec.Struct, frozen=True):
    """`and` and `or`, which stop at the first argument that decides the answer."""

    arguments: Sequence[Expression]
    stops_at: bool

    def evaluate(self, rendering: Rendering, dot: Any) -> Any:
        rendering.spend(len(self.arguments))
        for argument in self.arguments:
            value = argument.evaluate(rendering, dot)
            if bool(value) == self.stops_at:
                break
        return value


class Text(msgspec.Struct, frozen=True):
    text: str

    def run(self, rendering: Rendering, dot: Any) -> None:
        rendering.write(self.text, len(self.text))


class Print(msgspec.Struct, frozen=True, eq=False):
    value: Printed

    def run(self, rendering: Rendering, dot: Any) -> None:
        value = self.value.evaluate(rendering, dot)
        text = "<no value>" if value is None else to_text(value)
        absent, rendering.absent = rendering.absent, None
        if absent and text != "null":
            raise absent
        rendering.write(Output(value, text, self.value.name, absent, self), len(text))


class Assign(msgspec.Struct, frozen=True):
    slot: int
    value: Expression

    def run(self, rendering: Rendering, dot: Any) -> None:
        rendering.variables[self.slot] = self.value.evaluate(rendering, dot)


class Jump(msgspec.Struct, frozen=True):
    keyword: str

    def run(self, rendering: Rendering, dot: Any) -> str:
        return self.keyword


class _Block(msgspec.Struct, frozen=True):
    slots: Sequence[int]
    value: Expression
    body: Sequence[Node]
    otherwise: Sequence[Node]


class Branch(_Block, frozen=True):
    """`if`, and `with`, which also moves the dot."""

    moves_dot: bool

    def run(self, rendering: Rendering, dot: Any) -> str | None:
        value = self.value.evaluate(rendering, dot)
        rendering.variables.update(dict.fromkeys(self.slots, value))
        if value:
            return run_nodes(self.body, rendering, value if self.moves_dot else dot)
        return run_nodes(self.otherwise, rendering, dot)


class Range(_Block, frozen=True):
    def run(self, rendering: Rendering, dot: Any) -> str | None:
        empty = True
        for key, element in _entries(self.value.evaluate(rendering, dot), rendering):
            empty = False
            rendering.variables.update(zip(reversed(self.slots), (element, key), strict=False))
            if run_nodes(self.body, rendering, element) == "break":
                break
        return run_nodes(self.otherwise, rendering, dot) if empty else None


def _entries(value: Any, rendering: Rendering) -> Iterable[tuple[Any, Any]]:
    match kind_of(value):
        case "null":
            return ()
        case "array":
            return enumerate(value)
        case "integer":
            return enumerate(range(value))
        case "map":
            rendering.spend(len(value))
            return sorted(value.items(), key=lambda entry: str(entry[0]))
        case kind:
            raise RenderError(f"range cannot go over a value of type {kind}")
