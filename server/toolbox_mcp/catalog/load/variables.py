"""`${VAR}` and `${VAR:default}` in configuration files.

A reference is swapped for an inert mark before parsing and filled in afterwards. So it may stand anywhere,
comments are skipped, and no value is ever read as YAML syntax.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

from toolbox_mcp.catalog.load.yaml import YamlError, parse_yaml, typed_scalar
from toolbox_mcp.catalog.problems import FieldPath, Finding

REFERENCE = re.compile(r"\$\{(\w+)(?::-?([^}\n]*))?\}", re.ASCII)

# Unicode keeps these two noncharacters for a program's own use, so no file holds them.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"
_MARK = re.compile(f"{_OPEN}([0-9a-f]+){_CLOSE}")
# These can only be maps or lists, so a variable that stands for the whole of one holds YAML.
_MAP_FIELDS = ("queryParams", "headers")
_LIST_FIELDS = (
    *("allowedValues", "excludedValues", "authRequired", "scopesRequired"),
    *("allowedIpRanges", "customBlockedIpRanges", "allowedPaths", "tools"),
)
_QUOTED = re.compile(r"(['\"])([^'\"]*)\1")


def mask(text: str) -> str:
    return REFERENCE.sub(lambda match: f"{_OPEN}{match[0].encode().hex()}{_CLOSE}", text)


def unmask(text: str) -> str:
    """The text with its references as they were typed."""
    return _MARK.sub(lambda match: bytes.fromhex(match[1]).decode(), text)


def map_masked(value: Any, change: Callable[[str, FieldPath], Any], path: FieldPath = ()) -> Any:
    """A copy of a parsed value in which `change` has replaced each string that holds a reference."""
    if isinstance(value, str):
        return change(value, path) if _OPEN in value else value
    if isinstance(value, dict):
        return {
            str(change(key, path)) if _OPEN in key else key: map_masked(item, change, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [map_masked(item, change, (*path, index)) for index, item in enumerate(value)]
    return value


def fill(value: Any, environment: Mapping[str, str], at: FieldPath = ()) -> tuple[Any, list[Finding]]:
    """A parsed value with its references filled in, and those that could not be. `at` is its own path."""
    unfilled: list[Finding] = []

    def fill_text(text: str, path: FieldPath) -> Any:
        def lookup(mark: re.Match[str]) -> str:
            name, default = REFERENCE.findall(typed := unmask(mark[0]))[0]
            if name not in environment and ":" not in typed:
                advice = f"set it, or give a default as ${{{name}:value}}"
                unfilled.append(Finding(f"the variable {name} is not set; {advice}", path))
            # A default is the file's own text, where quotes around a whole value are YAML's.
            quoted = mark[0] == text and _QUOTED.fullmatch(default)
            return environment.get(name, quoted[2] if quoted else default)

        filled = _MARK.sub(lookup, text)
        if not _MARK.fullmatch(text):
            return filled
        # An empty variable is no empty list: that would quietly lift a restriction.
        if path and (path[-1] in _MAP_FIELDS or (path[-1] in _LIST_FIELDS and filled.startswith("["))):
            try:
                return next((parsed.value for parsed in parse_yaml(filled)), None)
            except YamlError as error:
                unfilled.append(Finding(f"the value of {unmask(text)} {error}", path))
        return _typed_if_lossless(filled)

    return map_masked(value, fill_text, at), unfilled


def _typed_if_lossless(text: str) -> Any:
    value = typed_scalar(text)
    return text if value is None or (isinstance(value, bool) and not text.islower()) else value
