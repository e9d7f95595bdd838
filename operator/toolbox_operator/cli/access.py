"""`toolbox-operator access`."""

from collections.abc import Sequence

import click


@click.command()
@click.option(
    "-f",
    "--filename",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Read manifests and no cluster: a file, a folder, or - for standard input. May be repeated.",
)
@click.option("-n", "--namespace", help="The namespace to read. With -f, that of objects that name none.")
@click.option("--context", help="The kubeconfig context. [default: the current one]")
@click.option("--kubeconfig", metavar="FILE", help="[default: as for kubectl]")
@click.option("--table", help="Show only what may reach this one, as table or schema.table.")
@click.option(
    "--format", "output", type=click.Choice(["text", "json", "csv"]), default="text", show_default=True
)
def access(
    paths: Sequence[str],
    namespace: str | None,
    context: str | None,
    kubeconfig: str | None,
    table: str | None,
    output: str,
) -> None:
    """Show who can read or write which table, and by which tool.

    It connects to no database, and reads no Secret from a cluster.
    """
    from toolbox_operator.workbench.access import review_cluster, review_files
    from toolbox_operator.workbench.access_report import FORMATS
    from toolbox_operator.workbench.kubectl import Kubectl, WorkbenchError

    if not (paths or namespace):
        raise click.UsageError("give -f PATH to read manifests, or -n NAMESPACE to read a cluster")
    if paths and (context or kubeconfig):
        raise click.UsageError("-f reads no cluster, so it goes with neither --context nor --kubeconfig")
    if table is not None and not all(table.split(".")):
        raise click.BadParameter("write it as table or schema.table", param_hint="--table")
    try:
        if paths:
            review = review_files(paths, namespace or "default")
        else:
            review = review_cluster(Kubectl(namespace, context, kubeconfig))
    except WorkbenchError as error:
        raise click.ClickException(str(error)) from None
    click.echo(FORMATS[output](review.about(table) if table else review), nl=False)
