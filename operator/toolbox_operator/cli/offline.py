"""`toolbox-operator validate`, `render` and `diff`, which work on files and connect to nothing."""

import json
from collections.abc import Sequence
from typing import Any

import click
import yaml

from toolbox_mcp.facade.catalog import Problem
from toolbox_mcp.facade.cli import flags, format_option
from toolbox_mcp.facade.files import file_problem
from toolbox_operator.api.crds import PlainDumper
from toolbox_operator.api.kinds import OWN_KIND_BY_NAME
from toolbox_operator.changes.comparison import compare
from toolbox_operator.changes.definitions import UnreadableInput, read_sides
from toolbox_operator.changes.report import FORMATS
from toolbox_operator.changes.rules import SEVERITIES
from toolbox_operator.cli.run import rendering_options
from toolbox_operator.manifests import validation
from toolbox_operator.manifests.reading import Manifest, read_manifests
from toolbox_operator.render.environment import Environment

_SIDE = click.Path(exists=True, allow_dash=True)
_namespace_option = click.option(
    "-n", "--namespace", default="default", show_default=True, help="For objects that name none."
)
manifest_options = flags(
    click.option(
        "-f",
        "--filename",
        "paths",
        multiple=True,
        required=True,
        metavar="PATH",
        help="A file, a folder (read with its subfolders), or - for standard input. May be repeated.",
    ),
    _namespace_option,
)


@click.command()
@manifest_options
@format_option("text", "json")
def validate(paths: Sequence[str], namespace: str, output: str) -> None:
    """Check manifests with the operator's own rules.

    Exits 1 on any error. Secrets and ConfigMaps that are not among the files are assumed to exist.
    """
    objects, problems = _checked(paths, namespace, Environment(stand_ins=True))
    errors = sum(problem.severity == "error" for problem in problems)
    if output == "json":
        listed = [problem.as_json() for problem in problems]
        click.echo(
            json.dumps({"objects": [each.target.id for each in objects], "problems": listed}, indent=2)
        )
    else:
        _print(problems, to_stderr=False)
        click.echo(f"objects: {len(objects)}, errors: {errors}, warnings: {len(problems) - errors}")
    raise SystemExit(1 if errors else 0)


@click.command()
@manifest_options
@click.option(
    "--server-image", default="toolbox-operator", show_default=True, help="The image of server pods."
)
@rendering_options
@click.option(
    "--operator-namespace", default="toolbox-system", show_default=True, help="Where the operator runs."
)
def render(paths: Sequence[str], namespace: str, **settings: Any) -> None:
    """Print what the operator would apply for these manifests.

    Values from Secrets are replaced by stand-ins. Problems go to standard error, and an error exits 1.
    """
    environment = Environment(stand_ins=True, **settings)
    manifests, problems = _checked(paths, namespace, environment)
    children = validation.would_apply(manifests, environment)
    text = yaml.dump_all(
        children, Dumper=PlainDumper, sort_keys=False, allow_unicode=True, explicit_start=True
    )
    click.echo(text, nl=False)
    _print(problems, to_stderr=True)
    raise SystemExit(1 if any(problem.severity == "error" for problem in problems) else 0)


def _checked(
    paths: Sequence[str], namespace: str, environment: Environment
) -> tuple[list[Manifest], list[Problem]]:
    manifests, problems = read_manifests(paths, namespace)
    if not problems and all(each.target.kind not in OWN_KIND_BY_NAME for each in manifests):
        advice = "for a tools.yaml, use `toolbox-mcp validate` or `toolbox-operator import`"
        problems.append(file_problem(", ".join(paths), f"holds no object of toolbox-operator.dev; {advice}"))
    return manifests, [*problems, *validation.validate(manifests, environment)]


def _print(problems: Sequence[Problem], to_stderr: bool) -> None:
    for problem in problems:
        click.echo(f"{problem.severity}: {problem}", err=to_stderr)


@click.command()
@click.argument("old", type=_SIDE)
@click.argument("new", type=_SIDE)
@_namespace_option
@format_option(*FORMATS)
@click.option(
    "--fail-on",
    type=click.Choice([*SEVERITIES, "never"]),
    default="breaking",
    show_default=True,
    help="Exit 1 on a change of this severity, or of one listed before it.",
)
def diff(old: str, new: str, namespace: str, output: str, fail_on: str) -> None:
    """Say what breaks callers and what widens access.

    OLD and NEW are two files or folders of manifests, or two tools.yaml files. One may be - for manifests on
    standard input. Connects to nothing. Exits 2 if either cannot be read.
    """
    try:
        changes = compare(*read_sides(old, new, namespace))
    except UnreadableInput as error:
        click.echo(f"error: {error}", err=True)
        raise SystemExit(2) from None
    click.echo(FORMATS[output](changes))
    failing = SEVERITIES[: SEVERITIES.index(fail_on) + 1] if fail_on in SEVERITIES else ()
    raise SystemExit(1 if any(each.severity in failing for each in changes) else 0)
