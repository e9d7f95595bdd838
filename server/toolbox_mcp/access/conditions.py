"""The CEL conditions of access rules."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

MAX_CONDITION_LENGTH = 2048
MOST_LOOPED_ONCE = 10_000
MOST_LOOPED = 1_000
"""Elements. A condition holds the event loop, and the library copies a list each time that it is named."""

_VARIABLES = ("claims", "arguments", "target")
_FUNCTIONS = {
    *("bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"),
    *("contains", "endsWith", "matches", "size", "startsWith"),
    *("getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear", "getFullYear", "getMonth"),
    *("getHours", "getMilliseconds", "getMinutes", "getSeconds"),
}
_TYPE_NAMES = {"bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"}
# The library lists a macro's own variable among the free ones.
_MACRO_VARIABLE = re.compile(r"\.\s*(?:all|exists|exists_one|existsOne|filter|map)\s*\(\s*(\w+)\s*,")
_BUILDS_LIST = re.compile(r"\.\s*(?:filter|map)\s*\(")
# The group is empty where any argument may be meant.
_ARGUMENT = re.compile(r"\barguments\b(?:\s*\.\s*(\w+)\b(?!\s*\())?")


class CelCondition(msgspec.Struct, frozen=True):
    execute: Callable[[dict[str, Any]], Any]
    variables: frozenset[str]
    looped: frozenset[str] = frozenset()
    """The arguments that a condition with a macro names."""
    most_elements: int = MOST_LOOPED

    def evaluate(self, values: Mapping[str, Any]) -> bool | None:
        """None when there is no answer: a missing key, a wrong type, or a result that is no boolean."""
        if self.looped and self._is_too_much(values["arguments"]):
            return None
        try:
            answer = self.execute({name: values[name] for name in self.variables})
        except Exception:  # Its message may quote an argument, so it goes nowhere.
            return None
        return answer if isinstance(answer, bool) else None

    def _is_too_much(self, arguments: Mapping[str, Any]) -> bool:
        left = self.most_elements
        pending = [value for name, value in arguments.items() if not self.looped.isdisjoint((name, ""))]
        while pending:
            if isinstance(value := pending.pop(), list | tuple | dict):
                if (left := left - len(value)) < 0:
                    return True
                pending += value.values() if isinstance(value, dict) else value
        return False


@lru_cache(maxsize=1024)
def compile_condition(text: str) -> CelCondition:
    """Raises ValueError for bad syntax, or for a variable or function that does not exist."""
    import cel

    try:
        program = cel.compile(text)
    except ValueError as error:
        reason = str(error).partition("ERROR: <input>:")[2].partition("\n")[0]
        raise ValueError(f"is not valid CEL: {reason or 'it is nested too deeply'}") from None
    used = set(program.variables())
    if unknown := used - {*_VARIABLES, *_TYPE_NAMES, *_MACRO_VARIABLE.findall(text)}:
        raise ValueError(f"uses {min(unknown)}, but the variables are {', '.join(_VARIABLES)}")
    if unknown := {name for name in program.functions() if name[0].isalpha()} - _FUNCTIONS:
        raise ValueError(f"calls {min(unknown)}(), which is not a standard CEL function")
    macros = len(_MACRO_VARIABLE.findall(text))
    named = _ARGUMENT.findall(text) if macros and "arguments" in used else []
    is_one_pass = macros == 1 and not _BUILDS_LIST.search(text) and len(named) == len(set(named))
    return CelCondition(
        program.execute,
        frozenset(used.intersection(_VARIABLES)),
        frozenset(named),
        MOST_LOOPED_ONCE if is_one_pass and "" not in named else MOST_LOOPED,
    )
