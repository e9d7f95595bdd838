"""Refuses an argument that would be lost, but not the extras that some clients add to every call."""

import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolbox_mcp.plugin import ArgumentError

_LONGEST_NAME = 64
_MOST_COMPARED = 64
_MOST_NAMED = 16
_LEAST_LIKENESS = 0.75
_SHORTEST_PART = 4

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
# Both are matched against a name in lower case, without separators.
_WRAPPERS = frozenset(
    {"arguments", "args", "kwargs", "params", "parameters", "properties", "input", "toolinput"}
)
_BOOKKEEPING = re.compile(
    r"(toolcall|tooluse|call|session|chat|conversation|thread|request|run|trace|correlation|execution)id"
    r"|chatinput|action|tool|toolname|meta|metadata"
)

_CLIENT_EXTRAS = frozenset(
    {
        "toolCallId",  # n8n
        "chatInput",  # n8n
        "wait_for_previous",  # Gemini CLI
        "random_string",  # Cursor, for a tool with no parameters
    }
)
_N8N_EXTRAS = frozenset({"sessionId", "action", "tool"})
"""A model could mean these, so they pass only beside a name that shows the call to be n8n's."""


def shortened(names: Sequence[str]) -> list[str]:
    """Few enough, and short enough, for a message or an audit record."""
    shown = [name[:_LONGEST_NAME] for name in names[:_MOST_NAMED]]
    return [*shown, f"({len(names) - len(shown)} more)"] if len(names) > len(shown) else shown


def check_unknown(
    unknown: Sequence[str], arguments: Mapping[str, Any], offered: Sequence[str], *, refuse: bool
) -> None:
    """Raises ArgumentError. Messages name only the `offered` parameters, so pass no hidden one."""
    extras = _CLIENT_EXTRAS
    if "toolCallId" in unknown or "chatInput" in unknown:
        extras |= _N8N_EXTRAS
    if absent := [name for name in offered if arguments.get(name) is None]:
        for name in _comparable([name for name in unknown if arguments[name] is not None], absent):
            if _is_wrapper(name, arguments[name], absent):
                raise ArgumentError(
                    f'unknown argument "{name}"; pass {_quoted(absent)} directly, and not inside it'
                )
            if likely := _misspelt(name, absent) or (name not in extras and _reworded(name, absent)):
                raise ArgumentError(f'unknown argument "{name}"; did you mean "{likely}"?')
    if refuse and (refused := [name for name in unknown if name not in extras]):
        known = f"the parameters are {_quoted(offered)}" if offered else "there are no parameters to pass"
        raise ArgumentError(f"unknown argument {_quoted(refused)}; {known}")


def check_unknown_in_url(unknown: Sequence[str], unbound: Sequence[str]) -> None:
    """Raises ArgumentError. Proxies add to a URL too, so here only a likeness in spelling counts."""
    for name in _comparable(unknown, unbound) if unbound else ():
        if likely := _misspelt(name, unbound):
            raise ArgumentError(f'unknown argument "{name}" in the URL; did you mean "{likely}"?')


def _comparable(names: Sequence[str], parameters: Collection[str]) -> list[str]:
    longest = max(map(len, parameters)) + _LONGEST_NAME
    short = [name for name in names if len(name) <= longest]
    if len(short) > _MOST_COMPARED:
        raise ArgumentError(f"more than {_MOST_COMPARED} unknown arguments: {_quoted(short)}")
    return short


def _is_wrapper(name: str, value: Any, parameters: Collection[str]) -> bool:
    if _normalized(name) in _WRAPPERS:
        return bool(value) if isinstance(value, dict) else isinstance(value, str) and value.startswith('{"')
    if _BOOKKEEPING.fullmatch(_normalized(name)):
        return False
    if isinstance(value, str):
        return value.startswith("{") and any(f'"{parameter}":' in value for parameter in parameters)
    return isinstance(value, dict) and any(parameter in value for parameter in parameters)


def _misspelt(name: str, parameters: Collection[str]) -> str | None:
    """The parameter that differs by case, separators or a slip of the keys."""
    normalized = _normalized(name)
    spellings = {_normalized(parameter): parameter for parameter in parameters}
    if normalized in spellings or _BOOKKEEPING.fullmatch(normalized):
        return spellings.get(normalized)
    nearest = difflib.get_close_matches(normalized, spellings, n=1, cutoff=_LEAST_LIKENESS)
    return spellings[nearest[0]] if nearest else None


def _reworded(name: str, parameters: Collection[str]) -> str | None:
    """The parameter of which the name is a shorter, longer or reordered form."""
    normalized, words = _normalized(name), _words(name)
    if not words or _BOOKKEEPING.fullmatch(normalized):
        return None
    for parameter in sorted(parameters, key=lambda each: abs(len(each) - len(name))):
        own = _words(parameter)
        short, long = sorted((normalized, _normalized(parameter)), key=len)
        if (own and (words <= own or own <= words)) or (len(short) >= _SHORTEST_PART and short in long):
            return parameter
    return None


def _normalized(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


def _words(name: str) -> set[str]:
    return {word.casefold().removesuffix("s") for word in _WORD.findall(name)}


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in shortened(names))
