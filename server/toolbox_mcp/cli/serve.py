"""Running the server, which is what `toolbox-mcp` does when it is given no command."""

from pathlib import Path
from typing import Any

import click
import msgspec
from pydantic import TypeAdapter

from toolbox_mcp.catalog.load.yaml import YamlError, read_text
from toolbox_mcp.cli import options
from toolbox_mcp.cli.group import flags
from toolbox_mcp.cli.options import ignored_option, list_option
from toolbox_mcp.plugin.model import ByteSize
from toolbox_mcp.protocol.context import ProtocolOptions
from toolbox_mcp.serving.process import ServerOptions, serve
from toolbox_mcp.serving.reloading import files_origin, rendered_origin
from toolbox_mcp.serving.watching import DEFAULT_POLL_SECONDS
from toolbox_mcp.telemetry import logs

_PORT = click.IntRange(0, 65535)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_SECONDS = click.FloatRange(min=0)


def _byte_size(text: str) -> int:
    try:
        size: int = TypeAdapter(ByteSize).validate_python(int(text) if text.isdecimal() else text)
    except ValueError:
        size = 0
    if size < 1 << 20:
        raise click.BadParameter("must be a size of at least 1MiB, such as 128MiB")
    return size


server_flags = flags(
    options.config_flags,
    click.option("--catalog-dir", type=Path, metavar="DIR", help="A catalog that the operator rendered."),
    click.option("-a", "--address", default="127.0.0.1", show_default=True, help="Where to listen."),
    click.option("-p", "--port", type=_PORT, default=5000, show_default=True, help="The MCP port."),
    click.option("--admin-port", type=_PORT, help="Serve /metrics, /status and probes on this port."),
    click.option("--stdio", is_flag=True, help="Speak MCP on standard input and output, not HTTP."),
    click.option("--tls-cert", type=_FILE, help="A PEM certificate chain; reloaded when it changes."),
    click.option("--tls-key", type=_FILE, help="Its private key."),
    click.option("--ui", is_flag=True, help="Serve the web UI at /ui."),
    click.option("--enable-api", is_flag=True, help="Serve Toolbox's REST routes under /api."),
    click.option(
        "--result-format", type=click.Choice(["blocks", "array", "table"]), help="[default: blocks]"
    ),
    list_option("--allowed-hosts", default=["*"], metavar="HOST,...", help="Host headers to accept."),
    list_option("--allowed-origins", metavar="ORIGIN,...", help="Browser origins to accept, or *."),
    click.option(
        "--http-max-request-bytes",
        type=click.IntRange(min=1),
        default=ProtocolOptions().max_request_bytes,
        show_default=True,
        help="The largest request.",
    ),
    click.option(
        "--memory-budget",
        type=_byte_size,
        metavar="SIZE",
        help="Memory for large requests and results, such as 128MiB. [default: a quarter of the limit]",
    ),
    click.option("--toolbox-url", envvar="TOOLBOX_URL", metavar="URL", help="The address that clients use."),
    click.option("--mcp-prm-file", type=_FILE, help="Protected resource metadata to publish, as JSON."),
    click.option("--openai-apps-challenge-file", type=_FILE, help="A token for OpenAI's domain check."),
    list_option("--disable-ext", metavar="URI,...", help="MCP extensions to turn off."),
    click.option("--disable-extension-check", is_flag=True, help="Show MCP Apps to every client."),
    click.option("--disable-reload", is_flag=True, help="Read the configuration only once."),
    click.option(
        "--poll-interval", type=_SECONDS, help="Seconds between looks for changes that raise no event."
    ),
    click.option("--drain-delay", type=_SECONDS, default=0, help="Seconds to go on accepting after SIGTERM."),
    click.option(
        "--drain-timeout",
        type=_SECONDS,
        default=35,
        show_default=True,
        help="Seconds for calls to finish then.",
    ),
    ignored_option("--enable-draft-specs", is_flag=True),
    ignored_option("--ignore-unknown-tools", is_flag=True),
)


def run_server(*, use_default_config: bool) -> None:
    given = options.given_flags("warn" if click.get_current_context().params["stdio"] else "info")
    files = options.config_files(given, use_default=use_default_config and not given["catalog_dir"])
    if given["catalog_dir"] and (files.files or files.folder or files.prebuilt):
        raise click.UsageError("--catalog-dir cannot be combined with other configuration")
    origin = rendered_origin(given["catalog_dir"]) if given["catalog_dir"] else files_origin(files)
    if not given["stdio"]:
        logs.gather()
    serve(origin, _server_options(given))


@click.command("serve")
@server_flags
def serve_command(**_: Any) -> None:
    """Run the server, without looking for a tools.yaml."""
    run_server(use_default_config=False)


def _server_options(given: dict[str, Any]) -> ServerOptions:
    if bool(given["tls_cert"]) != bool(given["tls_key"]):
        raise click.UsageError("--tls-cert and --tls-key go together")
    if not given["allowed_hosts"]:
        raise click.UsageError("--allowed-hosts is empty; name the hosts, or write * for all")
    wire = ProtocolOptions(
        result_format=given["result_format"],
        enable_api=given["enable_api"],
        allowed_hosts=given["allowed_hosts"],
        allowed_origins=given["allowed_origins"],
        max_request_bytes=given["http_max_request_bytes"],
        disabled_extensions=frozenset(given["disable_ext"]),
        extension_check=not given["disable_extension_check"],
        resource_metadata=_resource_metadata(given["mcp_prm_file"]),
        openai_apps_challenge=_published(given["openai_apps_challenge_file"]),
    )
    return ServerOptions(
        wire=wire,
        runtime=options.runtime_options(given),
        address=given["address"],
        port=given["port"],
        admin_port=given["admin_port"],
        tls=(given["tls_cert"], given["tls_key"]) if given["tls_cert"] else None,
        stdio=given["stdio"],
        reload=not given["disable_reload"],
        poll_seconds=given["poll_interval"] or DEFAULT_POLL_SECONDS,
        drain_delay=given["drain_delay"],
        drain_timeout=given["drain_timeout"],
        memory_budget=given["memory_budget"],
    )


def _published(file: Path | None) -> bytes | None:
    try:
        return read_text(file).strip().encode() if file else None
    except YamlError as error:
        raise click.ClickException(f"{file} {error}") from None


class _Metadata(msgspec.Struct):
    resource: str


def _resource_metadata(file: Path | None) -> bytes | None:
    if (content := _published(file)) is not None:
        try:
            msgspec.json.decode(content, type=_Metadata)
        except (msgspec.DecodeError, RecursionError) as error:
            raise click.ClickException(f"{file} is not protected resource metadata: {error}") from None
    return content
