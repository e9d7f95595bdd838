"""Reading YAML and tools.yaml files as the server does: with its limits, its lines and its `${VAR}`s."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from toolbox_mcp.catalog.load import variables
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.load.yaml import Parsed, YamlError, parse_yaml, read_bounded, read_text
from toolbox_mcp.catalog.model import Document
from toolbox_mcp.catalog.problems import Lines, Problem, file_problem


def read_documents(path: Path) -> tuple[list[Document], list[Problem]]:
    """The definitions in a file or folder, with their `${VAR}`s masked, and what could not be read."""
    return _files_at(path).read_leniently(None)


@lru_cache(1)
def read_piped(stream: BinaryIO) -> str:
    """The same text for each who asks, since a pipe gives it only once. Raises YamlError."""
    return read_bounded(stream)


def are_blank(paths: Sequence[Path]) -> bool:
    """Whether the files hold nothing at all, not even an empty section. Raises YamlError."""
    files = (file for path in paths for file in _files_at(path).paths())
    return not any(each.value for file in files for each in parse_yaml(read_text(file)))


def _files_at(path: Path) -> ConfigFiles:
    return ConfigFiles(folder=path) if path.is_dir() else ConfigFiles((path,))
