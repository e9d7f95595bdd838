"""A template's text and actions in the order written, and the values that each action may print."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from toolbox_mcp.templates import nodes
from toolbox_mcp.templates.functions import FUNCTIONS

Origin = frozenset[str] | None
"""Top-level names. None stands for all of them."""

_ROOT = frozenset([""])


class Outline:
    """Goes through every branch."""

    def __init__(self, body: Sequence[nodes.Node]) -> None:
        self._variables = defaultdict[int, frozenset[str]](frozenset, {0: _ROOT})
        self.origins: dict[nodes.Print | None, Origin] = {}
        # In a loop, a variable can be printed before the assignment that it gets its value from.
        known = None
        while known != self._variables:
            known = dict(self._variables)
            self.parts = list(self._walk(body, _ROOT))

    def _walk(self, body: Sequence[nodes.Node], dot: frozenset[str]) -> Iterator[str | Origin]:
        for node in body:
            if isinstance(node, nodes.Text):
                yield node.text
            elif isinstance(node, nodes.Print):
                names = self._names(node.value, dot)
                self.origins[node] = None if names >= _ROOT else names
                yield self.origins[node]
            elif isinstance(node, nodes.Assign):
                self._variables[node.slot] |= self._names(node.value, dot)
            elif isinstance(node, nodes.Branch | nodes.Range):
                names = self._names(node.value, dot)
                for slot in node.slots:
                    self._variables[slot] |= names
                moves_dot = isinstance(node, nodes.Range) or node.moves_dot
                yield from self._walk(node.body, names if moves_dot else dot)
                yield from self._walk(node.otherwise, dot)

    def _names(self, expression: nodes.Expression, dot: frozenset[str]) -> frozenset[str]:
        match expression:
            case nodes.Dot():
                return dot
            case nodes.Variable(slot):
                return self._variables[slot]
            case nodes.Printed(value):
                return self._names(value, dot)
            case nodes.Field(target, [name, *_]):
                return self._member(target, name, dot)
            case nodes.Apply(call, [target, nodes.Constant(str(name))]) if call is FUNCTIONS["index"].apply:
                return self._member(target, name, dot)
            case nodes.Apply(_, arguments) | nodes.ShortCircuit(arguments):
                return frozenset[str]().union(*(self._names(each, dot) for each in arguments))
        return frozenset()

    def _member(self, target: nodes.Expression, name: str, dot: frozenset[str]) -> frozenset[str]:
        names = self._names(target, dot)
        return frozenset([name]) if names == _ROOT else names
