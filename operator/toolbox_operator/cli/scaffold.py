"""`toolbox-operator scaffold`."""

import re
from pathlib import Path
from typing import Any

import click

from toolbox_mcp.facade.cli import format_option
from toolbox_mcp.facade.preview import UnreadableCatalog
from toolbox_mcp.facade.schema import read_schema, tools_yaml_input
from toolbox_operator.api.kinds import SOURCE
from toolbox_operator.api.objects import Metadata
from toolbox_operator.cli.preview import local_options, preview_of
from toolbox_operator.importers.scaffold import definitions
from toolbox_operator.importers.writing import as_yaml, slug
from toolbox_operator.manifests.validation import validate
from toolbox_operator.render.environment import Environment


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
    made = definitions.scaffold(schema.source, schema.engine, schema.tables, tables, prefix)
    if schema.needs_claims:
        made.notes.append("the source has claimSettings, so add claims to each test")
    for note in made.notes:
        click.echo(f"note: {note}", err=True)
    objects = (each.target for each in manifests if each.target.id == f"{SOURCE.name}/{schema.source}")
    owner = next((each.metadata for each in objects), Metadata(slug(schema.source), where["namespace"]))
    printed = made.as_tools_yaml() if output == "tools-yaml" else made.as_manifests(owner)
    click.echo(as_yaml(printed, without_variables=True), nl=False)
