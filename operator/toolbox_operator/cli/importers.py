"""The commands that write manifests for you: `import` and `scaffold`."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.facade.catalog import Document, Problem
from toolbox_mcp.facade.cli import format_option
from toolbox_mcp.facade.files import YamlError, are_blank, file_problem, read_documents
from toolbox_mcp.facade.preview import UnreadableCatalog
from toolbox_mcp.facade.schema import read_schema, tools_yaml_input
from toolbox_operator.api.crds import TOOLBOX_NAME_ADVICE, TOOLBOX_NAME_PATTERN
from toolbox_operator.api.kinds import SOURCE
from toolbox_operator.api.objects import Metadata
from toolbox_operator.cli.preview import local_options, preview_of
from toolbox_operator.importers.conversion import Conversion, cautions
from toolbox_operator.importers.openapi.definitions import METHODS, Choice, definitions
from toolbox_operator.importers.openapi.schemas import Description, Unsupported
from toolbox_operator.importers.scaffold.definitions import scaffold as scaffold_tools
from toolbox_operator.importers.writing import as_yaml, slug
from toolbox_operator.manifests.validation import faults_in, validate
from toolbox_operator.render.environment import Environment

_EXISTING = click.Path(exists=True, path_type=Path)
_RESTRICTING = ("AccessPolicy", "AuthService", "Toolbox")


@click.command("import")
@click.argument("paths", nargs=-1, type=_EXISTING)
@click.option("--name", help="The name of the Toolbox. [default: the file's name]")
@click.option("-n", "--namespace", help="Write this namespace into the manifests.")
@click.option(
    "--secrets",
    type=click.Choice(["omit", "include", "only"]),
    default="omit",
    show_default=True,
    help="Whether to print the Secrets, with their values from the files and the environment.",
)
@click.option("--openapi", type=_EXISTING, metavar="SPEC", help="Import an OpenAPI 3.0 or 3.1 document.")
@click.option("--base-url", metavar="URL", help="(--openapi) The API's address. [default: its first server]")
@click.option("--tag", "tags", multiple=True, help="(--openapi) Only operations with one of these tags.")
@click.option(
    "--method",
    "methods",
    multiple=True,
    type=click.Choice(METHODS, case_sensitive=False),
    metavar="METHOD",
    help="(--openapi) Only operations with one of these methods.",
)
def import_command(
    paths: Sequence[Path],
    name: str | None,
    namespace: str | None,
    secrets: str,
    openapi: Path | None,
    base_url: str | None,
    tags: Sequence[str],
    methods: Sequence[str],
) -> None:
    """Print manifests that serve the same catalog as tools.yaml files, or that publish a REST API.

    PATHS are files or folders. Warnings go to standard error.
    """
    if bool(paths) == bool(openapi) or (paths and (base_url or tags or methods)):
        raise click.UsageError("give either tools.yaml files, or --openapi with its options")
    name = name or slug((openapi or paths[0]).resolve().stem, "imported")[:55].rstrip("-")
    if not re.fullmatch(TOOLBOX_NAME_PATTERN, name):
        raise click.BadParameter(f"{TOOLBOX_NAME_ADVICE}, in lower case", param_hint="--name")
    documents = (
        _from_openapi(openapi, Choice(name, base_url, tags, methods)) if openapi else _from_files(paths)
    )
    conversion = Conversion(documents, name, os.environ, private=secrets != "omit")
    _stop_for(problem for problem in conversion.problems if problem.severity == "error")
    # An API's Source and Tools fit into whatever Toolbox the namespace has.
    manifests = [each for each in conversion.manifests if not (openapi and each["kind"] == "Toolbox")]
    doubts = cautions(documents, os.environ, from_toolbox=not openapi)
    faults = list(faults_in(conversion.manifests))
    # kubectl would apply the Tools and reject what restricts them.
    _stop_for(each for each in faults if each.severity == "error" and each.kind in _RESTRICTING)
    for warning in (*conversion.problems, *doubts, *faults):
        click.echo(f"warning: {warning}", err=True)
    printed = [*_secrets(conversion, secrets), *([] if secrets == "only" else manifests)]
    for manifest in printed if namespace else ():
        manifest["metadata"]["namespace"] = namespace
    click.echo(as_yaml(printed), nl=False)


def _from_files(paths: Sequence[Path]) -> list[Document]:
    documents: list[Document] = []
    for path in paths:
        found, problems = read_documents(path)
        _stop_for(problems)
        documents += found
    if not documents:
        # Empty sections still make a tools.yaml. A blank file is more likely the wrong one.
        if are_blank(paths):
            raise click.ClickException("the files define nothing to import")
        click.echo("warning: every section is empty, so there is only a Toolbox to print", err=True)
    return documents


def _from_openapi(path: Path, choice: Choice) -> list[Document]:
    try:
        documents, notes = definitions(Description.read(path), choice)
    except (YamlError, Unsupported) as error:
        line = error.line if isinstance(error, YamlError) else 0
        raise click.ClickException(str(file_problem(path, str(error), line))) from None
    for note in notes:
        click.echo(f"warning: {note}", err=True)
    return documents


def _secrets(conversion: Conversion, wanted: str) -> list[dict[str, object]]:
    needed = [
        each
        for each in (conversion.secrets, conversion.admin_secrets, conversion.otlp_headers)
        if each.written
    ]
    if wanted != "omit":
        return [each.manifest(os.environ) for each in needed]
    for each in needed:
        click.echo(
            f"note: the manifests need the Secret {each.name}, with the keys {', '.join(each.written)}. "
            "To create it, run this again with `--secrets only | kubectl apply -f -`.",
            err=True,
        )
    return []


def _stop_for(problems: Iterable[Problem]) -> None:
    if message := "\n".join(map(str, problems)):
        raise click.ClickException(message)


@click.command()
@local_options
@click.option("--source", metavar="NAME", help="The Source to read, if the files have several.")
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="[SCHEMA.]NAME",
    help="Only this table or view. May be repeated.",
)
@click.option("--prefix", default="", help="Put before each tool's name, for a second database.")
@format_option("manifests", "tools-yaml")
def scaffold(source: str | None, tables: tuple[str, ...], prefix: str, output: str, **where: Any) -> None:
    """Print Tools that get and list the rows of a database's tables, and a Toolset of them.

    It connects from this machine, and finds Secrets as `preview` does. PATH may be a tools.yaml too.
    Notes go to standard error.
    """
    if not re.fullmatch(r"([A-Za-z][A-Za-z0-9_-]{0,23})?", prefix):
        advice = "use at most 24 letters, digits, _ and -, and start with a letter"
        raise click.BadParameter(advice, param_hint="--prefix")
    manifests = []
    if not (catalog := tools_yaml_input([Path(each) for each in where["paths"]])):
        preview = preview_of(**where)
        catalog = preview.catalog_of(manifests := preview.manifests())
        # The Tools are named after their Source, so a name that a cluster refuses would spoil them all.
        sources = [each for each in manifests if each.target.kind == SOURCE.name]
        faults = validate(sources, Environment(stand_ins=True))
        if misnamed := [each for each in faults if each.path == ("metadata", "name")]:
            raise UnreadableCatalog(*misnamed)
    schema = read_schema(catalog, source)
    made = scaffold_tools(schema.source, schema.engine, schema.tables, tables, prefix)
    if schema.needs_claims:
        made.notes.append("the source has claimSettings, so add claims to each test")
    for note in made.notes:
        click.echo(f"note: {note}", err=True)
    objects = (each.target for each in manifests if each.target.id == f"{SOURCE.name}/{schema.source}")
    owner = next((each.metadata for each in objects), Metadata(slug(schema.source), where["namespace"]))
    printed = made.as_tools_yaml() if output == "tools-yaml" else made.as_manifests(owner)
    click.echo(as_yaml(printed, without_variables=True), nl=False)
