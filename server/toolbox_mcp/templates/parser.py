"""Turns tokens into a tree of nodes, checking names, argument counts and nesting on the way."""

from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from toolbox_mcp.templates import nodes
from toolbox_mcp.templates.errors import MAX_NESTING, TemplateError
from toolbox_mcp.templates.functions import FUNCTIONS
from toolbox_mcp.templates.lexer import Token, character_value, error_at, number_value, string_value, tokenize
from toolbox_mcp.templates.nodes import Expression, Node

_LITERALS: dict[str, Callable[[str], Any]] = {
    "string": string_value,
    "character": character_value,
    "number": number_value,
}
_CONSTANTS = {"true": True, "false": False, "nil": None}
_ROOT = nodes.Variable(0)


def parse(source: str) -> tuple[list[Node], frozenset[str], bool]:
    """The tree, the top-level names that it reads, and whether it also takes all values at once."""
    parser = _Parser(source)
    tree = parser.nodes()
    if parser.next.kind != "eof":
        raise parser.error(f"{{{{{parser.next.text}}}}} has no if, range or with before it")
    return tree, frozenset(parser.fields), parser.bare_roots > 0


class _Parser:
    def __init__(self, source: str) -> None:
        self._source = source
        self._tokens = [Token("eof", "", len(source)), *reversed(list(tokenize(source)))]
        self._slots = ChainMap({"$": _ROOT.slot})
        self._slots_used = 1
        self._depth = 0
        self._dot_is_root = True
        self._in_range = False
        self.fields: set[str] = set()
        self.bare_roots = 0

    @property
    def next(self) -> Token:
        return self._tokens[-1]

    def error(self, problem: str) -> TemplateError:
        return error_at(self._source, self.next.offset, problem)

    def _at(self, *texts: str) -> bool:
        return self.next.kind != "text" and self.next.text in texts

    def _accept(self, *texts: str) -> str | None:
        return self._tokens.pop().text if self._at(*texts) else None

    def _close(self) -> None:
        if not self._accept("}}"):
            raise self.error(f"expected }}}} but found {self.next.text}")

    @contextmanager
    def _nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self.error(f"nested more than {MAX_NESTING} deep")
        with self._scope():
            yield
        self._depth -= 1

    @contextmanager
    def _scope(self) -> Iterator[None]:
        outer = self._slots, self._dot_is_root, self._in_range
        self._slots = self._slots.new_child()
        yield
        self._slots, self._dot_is_root, self._in_range = outer

    def nodes(self) -> list[Node]:
        found = []
        while self.next.kind != "eof" and not self._at("else", "end"):
            found.append(self._node())
        return found

    def _node(self) -> Node:
        if self.next.kind == "text":
            return nodes.Text(self._tokens.pop().text)
        if keyword := self._accept("if", "with", "range"):
            return self._block(keyword)
        if self._at("define", "template", "block"):
            raise self.error(f"{self.next.text} is not supported; write the text in place")
        if keyword := self._accept("break", "continue"):
            if not self._in_range:
                raise self.error(f"{keyword} is outside a range")
            self._close()
            return nodes.Jump(keyword)
        slots, value = self._head(1)
        if slots:
            return nodes.Assign(slots[0], value)
        if isinstance(value, nodes.Constant) and isinstance(value.value, str):
            return nodes.Text(value.value)
        return nodes.Print(nodes.Printed(value))

    def _block(self, keyword: str) -> Node:
        with self._nested():
            slots, value = self._head(2 if keyword == "range" else 1)
            with self._scope():
                self._dot_is_root &= keyword == "if"
                self._in_range |= keyword == "range"
                body = self.nodes()
            otherwise: list[Node] = []
            chained = None
            if self._accept("else"):
                chained = self._accept(keyword) if keyword != "range" else None
                if chained:
                    otherwise = [self._block(keyword)]
                else:
                    self._close()
                    otherwise = self.nodes()
            if not chained:
                if not self._accept("end"):
                    raise self.error(f"{keyword} has no {{{{end}}}}")
                self._close()
        if keyword == "range":
            return nodes.Range(slots, value, body, otherwise)
        return nodes.Branch(slots, value, body, otherwise, moves_dot=keyword == "with")

    def _head(self, most_variables: int) -> tuple[list[int], Expression]:
        """The rest of an action: the variables that it sets, if any, and its pipeline."""
        names = []
        while self.next.kind == "variable" and self._tokens[-2].text in (",", ":=", "="):
            names.append(self._tokens.pop().text)
            if not self._accept(","):
                break
        operator = self._accept(":=", "=") if names else None
        if len(names) > most_variables or (names and not operator) or "." in "".join(names):
            raise self.error("variables are set as $x := value, or in a range as $i, $x := list")
        value = self._pipeline()
        slots = [self._declare(name) if operator == ":=" else self._slot(name) for name in names]
        self._close()
        return slots, value

    def _declare(self, name: str) -> int:
        self._slots[name] = self._slots_used
        self._slots_used += 1
        return self._slots[name]

    def _slot(self, name: str) -> int:
        if name not in self._slots:
            raise self.error(f"the variable {name} is not defined; a parameter is written .{name[1:]}")
        return self._slots[name]

    def _pipeline(self) -> Expression:
        value, stages = self._command([]), 0
        while self._accept("|"):
            stages += 1
            if self._depth + stages > MAX_NESTING:
                raise self.error(f"nested more than {MAX_NESTING} deep")
            value = self._command([value])
        return value

    def _command(self, piped: list[Expression]) -> Expression:
        name = self._accept(*FUNCTIONS)
        arguments = []
        while not self._at("|", "}}") and not self.next.text.startswith(")"):
            arguments.append(self._operand())
        if name is None:
            if len(arguments) != 1 or piped:
                raise self.error("only a function takes arguments" if arguments else "a value is missing")
            return arguments[0]
        arguments += piped
        function = FUNCTIONS[name]
        if not function.fewest <= len(arguments) <= function.most:
            raise self.error(f"{name} cannot take {len(arguments)} arguments")
        match name, arguments:
            case "index", [target, nodes.Constant(str(field)), *_] if self._is_root(target):
                self.fields.add(field)
                self.bare_roots -= 1
            case "and" | "or", _:
                return nodes.ShortCircuit(arguments, stops_at=name == "or")
        if function.prints:
            arguments = [nodes.Printed(argument, as_json=name == "json") for argument in arguments]
        return nodes.Apply(function.apply, arguments)

    def _operand(self) -> Expression:
        kind, text, _ = self.next
        if kind in _LITERALS:
            try:
                value = _LITERALS[kind](text)
            except ValueError:
                raise self.error(f"{text[:40]} is not a valid {kind}") from None
            self._tokens.pop()
            return nodes.Constant(value)
        if self._accept(*_CONSTANTS):
            return nodes.Constant(_CONSTANTS[text])
        if self._accept("("):
            with self._nested():
                target = self._pipeline()
            if not self.next.text.startswith(")"):
                raise self.error("( is never closed")
        elif kind == "field":
            target = nodes.Dot()
        elif kind == "variable":
            target = nodes.Variable(self._slot(text.partition(".")[0]))
        elif text in FUNCTIONS:
            raise self.error(f"put the call to {text} in parentheses")
        elif kind == "word":
            raise self.error(f"there is no function {text}; a parameter is written .{text}")
        else:
            raise self.error(f"unexpected {text}")
        names = [name for name in self._tokens.pop().text.split(".")[1:] if name]
        if names and self._is_root(target):
            self.fields.add(names[0])
        elif kind in ("field", "variable") and self._is_root(target):
            self.bare_roots += 1
        return nodes.Field(target, names) if names else target

    def _is_root(self, value: Expression) -> bool:
        return value == _ROOT or (self._dot_is_root and isinstance(value, nodes.Dot))
