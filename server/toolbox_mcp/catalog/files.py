"""Reads the files, folder and prebuilt configs that the command line names."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolbox_mcp.catalog import variables
from toolbox_mcp.catalog.documents import UNREADABLE, Document, documents_in
from toolbox_mcp.catalog.prebuilt import prebuilt_documents
from toolbox_mcp.catalog.problems import Finding, Problem, dotted
from toolbox_mcp.catalog.yaml_text import YamlError, parse_yaml, read_text
from toolbox_mcp.plugin import Sandbox
from toolbox_mcp.plugin.model import as_text


class UnreadableCatalog(Exception):
    """Too little could be read to serve anything safely. A running server keeps its last catalog."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("; ".join(map(str, problems)))
        self.problems = problems


def file_problem(file: object, message: str, line: int = 0) -> Problem:
    return Problem("error", "file", str(file), message, file=str(file), line=line)


@dataclass(frozen=True, slots=True)
class ConfigFiles:
    files: tuple[Path, ...] = ()
    folder: Path | None = None
    prebuilt: tuple[str, ...] = ()
    _written: set[Path] = field(default_factory=set, init=False, compare=False)
    """The files that have been seen with text in them."""

    @property
    def sandbox(self) -> Sandbox:
        return Sandbox(Path.cwd())

    def paths(self) -> list[Path]:
        if self.folder is None:
            return list(self.files)
        return sorted(path for path in self.folder.glob("[!.]*") if path.suffix in (".yaml", ".yml"))

    def read(self, environment: Mapping[str, str]) -> list[Document]:
        """Every definition, with its variables filled in. Raises UnreadableCatalog."""
        documents, problems = self.read_leniently(environment)
        if problems:
            raise UnreadableCatalog(*problems)
        return documents

    def read_leniently(self, environment: Mapping[str, str] | None) -> tuple[list[Document], list[Problem]]:
        """The definitions in the files that can be read, and what is wrong with the other files.

        With no environment, variables stay masked.
        """
        documents: list[Document] = []
        problems: list[Problem] = []
        for choice in self.prebuilt:
            try:
                documents += [_filled(document, environment) for document in prebuilt_documents(choice)]
            except LookupError as error:
                problems.append(file_problem(f"--prebuilt {choice}", error.args[0]))
        paths = self.paths()
        if self.folder and not paths:
            problems.append(file_problem(self.folder, "holds no .yaml or .yml file"))
        for path in paths:
            try:
                documents += _filled_documents(self._text(path), path, environment)
            except YamlError as error:
                problems.append(file_problem(path, variables.unmask(str(error)), error.line))
        for document in documents:
            if document.kind == UNREADABLE:
                problems.append(file_problem(document.file, document.findings[0].message, document.line))
        return [document for document in documents if document.kind != UNREADABLE], problems

    def _text(self, path: Path) -> str:
        text = read_text(path)
        if text.strip():
            self._written.add(path)
        elif path in self._written:
            # An editor that saves in place leaves the file empty for a moment.
            raise YamlError("is empty")
        return text


def masked_documents(text: str, file: str) -> Iterator[Document]:
    """The definitions in a file's text, with `${VAR}`s masked. Raises YamlError."""
    for parsed in parse_yaml(variables.mask(text)):
        yield from documents_in(parsed, file)


def _filled_documents(text: str, path: Path, environment: Mapping[str, str] | None) -> list[Document]:
    documents = masked_documents(text, str(path))
    if "${" not in text:
        return list(documents)
    return [_filled(document, environment) for document in documents]


def _filled(document: Document, environment: Mapping[str, str] | None) -> Document:
    if environment is None:
        return document
    body, unfilled = variables.fill(document.body, environment)
    findings = [Finding(f"{dotted(each.path)}: {each.message}", each.path) for each in unfilled]
    name = as_text(body["name"]) if document.name else ""
    return replace(document, name=name, body=body, findings=(*document.findings, *findings))
