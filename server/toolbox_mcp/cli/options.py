"""The flags that several commands share. As in Toolbox, they may stand before or after the command's name."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from toolbox_mcp import __version__, telemetry
from toolbox_mcp.catalog.config import Settings
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.problems import InvalidDefinition, parse
from toolbox_mcp.cli.group import Decorator, flags
from toolbox_mcp.runtime import RuntimeOptions
from toolbox_mcp.sources.registry import PREBUILT_NAMES

logger = logging.getLogger(__name__)

DEFAULT_CONFIG = Path("tools.yaml")

_NOT_APPLICABLE = {
    "telemetry_gcp": "export with --telemetry-otlp to a collector that forwards to Google Cloud",
    "telemetry_gcp_project": "export with --telemetry-otlp to a collector that forwards to Google Cloud",
    "disable_version_check": "this server never checks for new versions",
    "enable_draft_specs": "every supported protocol version is always on",
    "ignore_unknown_tools": "a faulty tool is always reported and left out",
}


def list_option(*names: str, **settings: Any) -> Decorator:
    """A flag that may be repeated, and takes values separated by commas."""

    def split(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
        return tuple(part.strip() for value in values for part in value.split(",") if part.strip())

    return click.option(*names, multiple=True, callback=split, **settings)


def ignored_option(name: str, **settings: Any) -> Decorator:
    return click.option(name, hidden=True, **settings)


config_flags = flags(
    click.option("--config", type=Path, metavar="FILE", help="The configuration. [default: tools.yaml]"),
    list_option("--configs", metavar="FILE,...", help="Several files, merged."),
    click.option("--config-folder", type=Path, metavar="DIR", help="A folder of .yaml and .yml files."),
    list_option(
        "--prebuilt", metavar="NAME[/TOOLSET]", help=f"Built-in tools: {', '.join(PREBUILT_NAMES)}, ..."
    ),
    click.option("--tools-file", "--tools_file", "tools_file", type=Path, hidden=True),
    list_option("--tools-files", hidden=True),
    click.option("--tools-folder", type=Path, hidden=True),
    click.option(
        "--log-level",
        type=click.Choice(["debug", "info", "warn", "error"], case_sensitive=False),
        help="[default: info when serving HTTP, else warn]",
    ),
    click.option(
        "--logging-format", type=click.Choice(["standard", "json"], case_sensitive=False), default="standard"
    ),
    click.option("--sql-commenter", is_flag=True, help="Prefix SQL with the tool's name and the trace."),
    click.option("--telemetry-otlp", metavar="URL", help="An OTLP collector, as a URL or host:port."),
    click.option("--telemetry-service-name", default="toolbox", show_default=True, help="The service.name."),
    list_option("--user-agent-metadata", metavar="TEXT,...", help="Added to the name that backends see."),
    ignored_option("--telemetry-gcp", is_flag=True),
    ignored_option("--telemetry-gcp-project"),
    ignored_option("--disable-version-check", is_flag=True),
)


def given_flags(default_log_level: str = "warn") -> dict[str, Any]:
    """The running command's flags, with those given before its name. It also sets up logging."""
    context = click.get_current_context()
    given = dict(context.params)
    if parent := context.parent:
        for name in given.keys() & parent.params.keys():
            if context.get_parameter_source(name) is ParameterSource.DEFAULT:
                given[name] = parent.params[name]
    telemetry.logs.setup(given["log_level"] or default_log_level, given["logging_format"])
    for name, why in _NOT_APPLICABLE.items():
        if given.get(name):
            level = logging.WARNING if name.startswith("telemetry") else logging.INFO
            logger.log(level, "--%s has no effect: %s", name.replace("_", "-"), why)
    return given


def config_files(given: dict[str, Any], *, use_default: bool = True) -> ConfigFiles:
    chosen: dict[str, tuple[str, Any]] = {}
    for new, old in (("config", "tools_file"), ("configs", "tools_files"), ("config_folder", "tools_folder")):
        if given[old]:
            logger.warning("--%s is an old spelling of --%s", old.replace("_", "-"), new.replace("_", "-"))
        chosen |= {name: (new, given[name]) for name in (new, old) if given[name]}
    if len(chosen) > 1:
        raise click.UsageError("give only one of --config, --configs and --config-folder")
    prebuilt = given["prebuilt"]
    if not chosen:
        return ConfigFiles((DEFAULT_CONFIG,) if use_default and not prebuilt else (), None, prebuilt)
    [(flag, value)] = chosen.values()
    if flag == "config_folder":
        return ConfigFiles((), value, prebuilt)
    return ConfigFiles((value,) if flag == "config" else tuple(map(Path, value)), None, prebuilt)


def runtime_options(given: dict[str, Any], *, checks_sources: bool = True) -> RuntimeOptions:
    written = {
        "--telemetry-otlp": {
            "telemetry": given["telemetry_otlp"] and {"otlp": {"endpoint": given["telemetry_otlp"]}}
        },
        "--toolbox-url": {"publicUrl": given.get("toolbox_url")},
        "--ui": {"ui": given.get("ui")},
    }
    overrides: dict[str, Any] = {}
    for flag, body in written.items():
        if all(body.values()):
            try:
                settings = parse(Settings, body)
            except InvalidDefinition as rejection:
                raise click.BadParameter(str(rejection), param_hint=flag) from None
            overrides |= {name: getattr(settings, name) for name in settings.model_fields_set}
    return RuntimeOptions(
        service_name=given["telemetry_service_name"],
        user_agent="+".join((f"toolbox-mcp/{__version__}", *given["user_agent_metadata"])),
        sql_commenter=given["sql_commenter"],
        checks_sources=checks_sources,
        settings=overrides,
    )
