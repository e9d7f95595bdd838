"""Reads the files, folder and prebuilt configs that the command line names."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolbox_mcp.catalog.load import variables
from toolbox_mcp.catalog.load.documents import UNREADABLE, masked_documents
from toolbox_mcp.catalog.load.guards import TypeGuards, secret_references
from toolbox_mcp.catalog.load.yaml import YamlError, read_text
from toolbox_mcp.catalog.model import Document, canonical_kind
from toolbox_mcp.catalog.problems import Finding, Problem, UnreadableCatalog, dotted, file_problem, suggestion
from toolbox_mcp.plugin import Sandbox
from toolbox_mcp.plugin.model import as_text
from toolbox_mcp.sources import registry


@dataclass(frozen=True, slots=True)
class ConfigFiles:
    files: tuple[Path, ...] = ()
    folder: Path | None = None
    prebuilt: tuple[str, ...] = ()
    texts: Mapping[Path, str] = field(default_factory=dict, compare=False, repr=False)
    """Of the files that can be read only once, such as standard input."""
    _written: set[Path] = field(default_factory=set, init=False, compare=False)
    """The files that have been seen with text in them."""

    @property
    def sandbox(self) -> Sandbox:
        return Sandbox(Path.cwd())

    def paths(self) -> list[Path]:
        if self.folder is None:
            return list(self.files)
        # The kubelet swaps ..data, and only then links a new file, which may hold the policy for the rest.
        listed = data if (data := self.folder / "..data").is_dir() else self.folder
        names = (path.name for path in listed.glob("[!.]*") if path.suffix in (".yaml", ".yml"))
        return [self.folder / name for name in sorted(names)]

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
        guard = TypeGuards(environment or {}).applied_to
        return [guard(document) for document in documents if document.kind != UNREADABLE], problems

    def _text(self, path: Path) -> str:
        text = self.texts[path] if path in self.texts else read_text(path)
        if text.strip():
            self._written.add(path)
        elif path in self._written:
            # An editor that saves in place leaves the file empty for a moment.
            raise YamlError("is empty")
        return text


def prebuilt_documents(choice: str) -> list[Document]:
    """The definitions behind `--prebuilt NAME[/TOOLSET]`, with `${VAR}`s masked. Raises LookupError."""
    name, _, toolset = choice.partition("/")
    documents = list(masked_documents(_prebuilt_text(name), f"--prebuilt {name}"))
    # A name alone serves what it does in Toolbox, unless Toolbox has no tools for it.
    if name in registry.PREBUILT_NAMES and (toolset or all(each.kind == "source" for each in documents)):
        documents += masked_documents(registry.explore_text(name, documents[0].name), f"--prebuilt {name}")
    if not toolset:
        return documents
    groups = {document.name: document for document in documents if canonical_kind(document.kind) == "group"}
    if toolset not in groups:
        raise LookupError(f"has the toolsets {', '.join(groups)}{suggestion(toolset, groups)}")
    members = groups[toolset].body["tools"]
    return [
        document
        for document in documents
        if canonical_kind(document.kind) not in ("tool", "group")
        or document is groups[toolset]
        or (document.kind == "tool" and document.name in members)
    ]


def _prebuilt_text(name: str) -> str:
    if name in registry.PREBUILT_NAMES:
        return registry.prebuilt_text(name)
    from toolbox_mcp.sources.delegated import binary

    return binary.prebuilt_text(name)


def _filled_documents(text: str, path: Path, environment: Mapping[str, str] | None) -> list[Document]:
    documents = masked_documents(text, str(path))
    if "${" not in text and "__REF__" not in text:
        return list(documents)
    return [_filled(document, environment) for document in documents]


def _filled(document: Document, environment: Mapping[str, str] | None) -> Document:
    if environment is None:
        return replace(document, findings=(*document.findings, *secret_references(document.body)))
    body, unfilled = variables.fill(document.body, environment)
    findings = [Finding(f"{dotted(each.path)}: {each.message}", each.path) for each in unfilled]
    name = as_text(body["name"]) if document.name else ""
    return replace(
        document, name=name, body=body, findings=(*document.findings, *findings, *secret_references(body))
    )
