"""`toolbox-operator list`, `connect`, `call`, `doctor` and `access`, which look at what a cluster serves."""

import asyncio
import contextlib
import dataclasses
import functools
import json
import os
import signal
import ssl
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec
import yaml
from pydantic.alias_generators import to_camel

from toolbox_mcp.facade.cli import CUT_RESULT_STATUS, flags, format_option
from toolbox_operator.api.names import MCP_PORT, child_name
from toolbox_operator.workbench.endpoints import (
    CLIENTS,
    Endpoint,
    call_tool,
    choose,
    find_endpoints,
    forwarded,
    registry_entries,
)
from toolbox_operator.workbench.kubectl import Kubectl, WorkbenchError

_RETRY_SECONDS = 1

_cluster_options = flags(
    click.option("--context", help="The kubeconfig context. [default: the current one]"),
    click.option("--kubeconfig", metavar="FILE", help="[default: as for kubectl]"),
)
_toolbox_option = click.option("--toolbox", metavar="NAME", help="The Toolbox to use, if several serve it.")


def _check_authority(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    try:
        if path:
            ssl.create_default_context(cafile=path)
    except OSError:
        raise click.BadParameter(f"{path} holds no PEM certificate") from None
    return path


_cacert_option = click.option(
    "--cacert",
    type=click.Path(exists=True, path_type=Path),
    callback=_check_authority,
    help="The CA of a Toolbox with TLS.",
)


def _with_kubectl(command: Callable[..., None]) -> Callable[..., None]:
    @click.option("-n", "--namespace", help="[default: that of the context]")
    @_cluster_options
    @functools.wraps(command)
    def run(namespace: str | None, context: str | None, kubeconfig: str | None, **others: Any) -> None:
        # So that a port-forward ends with this process.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        command(Kubectl(namespace, context, kubeconfig), **others)

    return run


@click.command("list")
@_with_kubectl
@click.option("-A", "--all-namespaces", is_flag=True, help="Look in every namespace.")
@click.option(
    "-o",
    "--output",
    "--format",
    type=click.Choice(["table", "wide", "json", "yaml", "registry"]),
    default="table",
    show_default=True,
    help="registry gives MCP Registry server.json entries.",
)
def list_command(kubectl: Kubectl, all_namespaces: bool, output: str) -> None:
    """Show each Toolset with its URL, health and number of tools. -o wide adds its cost in tokens."""
    endpoints = find_endpoints(kubectl, all_namespaces)
    items = [{to_camel(key): value for key, value in dataclasses.asdict(each).items()} for each in endpoints]
    if output in ("json", "registry"):
        click.echo(json.dumps(items if output == "json" else registry_entries(endpoints), indent=2))
    elif output == "yaml":
        click.echo(yaml.safe_dump(items, sort_keys=False), nl=False)
    elif endpoints:
        click.echo(_table(endpoints, all_namespaces, wide=output == "wide"))
    else:
        click.echo(
            "No Toolsets found." if all_namespaces else "No Toolsets in this namespace; try -A.", err=True
        )


def _table(endpoints: Sequence[Endpoint], with_namespace: bool, wide: bool) -> str:
    rows = [["NAMESPACE", "NAME", "READY", "REASON", "TOOLS", "URL", "TOKENS", "EXTERNAL-URL", "MESSAGE"]] + [
        [
            e.namespace,
            e.toolset,
            str(e.ready),
            e.reason,
            str(e.tools),
            e.url,
            None if e.tokens is None else f"~{e.tokens}",
            e.external_url,
            " ".join(e.message.split()),
        ]
        for e in endpoints
    ]
    shown = [
        [cell or "<none>" for cell in row[0 if with_namespace else 1 : None if wide else -3]] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*shown, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in shown)


@click.command()
@_with_kubectl
@click.argument("toolset")
@_toolbox_option
@click.option("--client", type=click.Choice(list(CLIENTS)), help="Print only this client's config.")
@click.option(
    "-p",
    "--port",
    type=click.IntRange(0, 65535),
    default=5000,
    show_default=True,
    help="The local port; 0 for any.",
)
def connect(kubectl: Kubectl, toolset: str, toolbox: str | None, client: str | None, port: int) -> None:
    """Forward a local port to TOOLSET, and print the config for an MCP client. Runs until interrupted."""
    endpoint = choose(kubectl, toolset, toolbox)
    service = child_name(str(endpoint.toolbox))
    with contextlib.suppress(KeyboardInterrupt):
        with kubectl.port_forward(service, port, MCP_PORT) as forward:
            url, _ = forwarded(endpoint.url or "", forward.port)
            for place, config in [CLIENTS[client]] if client else CLIENTS.values():
                click.echo(f"\n# {place}", err=bool(client))
                click.echo(config(endpoint.served_name, url))
            click.echo(f"\nForwarding {url} until Ctrl-C.", err=True)
            forward.process.wait()
        # A port-forward is to one pod, and ends when that pod does.
        while True:
            try:
                with kubectl.port_forward(service, forward.port, MCP_PORT) as again:
                    click.echo("Reconnected.", err=True)
                    again.process.wait()
            except WorkbenchError as error:
                click.echo(f"{error}; trying again", err=True)
                time.sleep(_RETRY_SECONDS)


@click.command()
@_with_kubectl
@click.argument("toolset")
@click.argument("tool")
@click.argument("arguments", default="{}")
@_toolbox_option
@click.option("-H", "--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header to send.")
@_cacert_option
@click.option(
    "-o",
    "--output",
    type=click.Choice(["text", "json"]),
    default="text",
    show_default=True,
    help="json gives the whole MCP result.",
)
def call(
    kubectl: Kubectl,
    toolset: str,
    tool: str,
    arguments: str,
    toolbox: str | None,
    headers: Sequence[str],
    cacert: Path | None,
    output: str,
) -> None:
    """Call TOOL of TOOLSET with a JSON object of ARGUMENTS. A bearer token comes from TOOLBOX_TOKEN."""
    try:
        params = {"name": tool, "arguments": msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])}
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise click.BadParameter(f"must be a JSON object: {error}", param_hint="ARGUMENTS") from None
    sent = _headers(headers)
    endpoint = choose(kubectl, toolset, toolbox)
    with kubectl.port_forward(child_name(str(endpoint.toolbox)), 0, MCP_PORT) as forward:
        result = asyncio.run(call_tool(endpoint, forward.port, params, sent, cacert))
    failed = bool(result.get("isError"))
    if output == "json":
        click.echo(json.dumps(result, indent=2, ensure_ascii=False))
    for block in result["content"] if output == "text" else ():
        click.echo(_indented(block.get("text", f"({block['type']} content; see -o json)")), err=failed)
    is_cut = "toolbox-operator.dev/truncated" in result.get("_meta", {})
    raise SystemExit(CUT_RESULT_STATUS if is_cut else failed)


def _headers(given: Sequence[str]) -> dict[str, str]:
    if not all(":" in header for header in given):
        raise click.BadParameter("must be like 'Name: value'", param_hint="--header")
    token = os.environ.get("TOOLBOX_TOKEN", "").strip()
    pairs = (header.split(":", 1) for header in given)
    return ({"authorization": f"Bearer {token}"} if token else {}) | {
        n.strip().lower(): v.strip() for n, v in pairs
    }


def _indented(text: str) -> str:
    try:
        return msgspec.json.format(text)
    except msgspec.DecodeError:
        return text


@click.command()
@_with_kubectl
@click.option("--from", "agent", metavar="NAMESPACE[/POD]", help="Check that an agent there is admitted.")
@_cacert_option
def doctor(kubectl: Kubectl, agent: str | None, cacert: Path | None) -> None:
    """Say why an agent cannot call a Toolset, and what to do next. Changes nothing; exits 1 on a fault."""
    from toolbox_operator.workbench.doctor import examine

    faults = 0
    for diagnosis in examine(kubectl, agent, cacert):
        click.echo(diagnosis)
        faults += diagnosis.level == "fault"
    raise SystemExit(bool(faults))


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
@_cluster_options
@click.option("--table", help="Show only what may reach this one, as table or schema.table.")
@format_option("text", "json", "csv")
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

    if not (paths or namespace):
        raise click.UsageError("give -f PATH to read manifests, or -n NAMESPACE to read a cluster")
    if paths and (context or kubeconfig):
        raise click.UsageError("-f reads no cluster, so it goes with neither --context nor --kubeconfig")
    if table is not None and not all(table.split(".")):
        raise click.BadParameter("write it as table or schema.table", param_hint="--table")
    if paths:
        review = review_files(paths, namespace or "default")
    else:
        review = review_cluster(Kubectl(namespace, context, kubeconfig))
    click.echo(FORMATS[output](review.about(table) if table else review), nl=False)
