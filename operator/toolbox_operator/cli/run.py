"""`toolbox-operator run`, and the flags that shape what is rendered."""

import json
from typing import Any

import click

from toolbox_mcp.facade.cli import flags


def _toolbox_fields(_: click.Context, __: click.Parameter, text: str) -> dict[str, Any]:
    from toolbox_operator.api.readiness import NotReady
    from toolbox_operator.api.toolbox import ToolboxSpec
    from toolbox_operator.render.entries import parse_spec

    try:
        fields = json.loads(text)
        if not isinstance(fields, dict):
            raise ValueError("must be a JSON object with fields of a Toolbox's spec")
        fields = {key: value for key, value in fields.items() if value not in (None, {}, [])}
        parse_spec(ToolboxSpec, fields)
    except (ValueError, NotReady) as error:
        raise click.BadParameter(str(error)) from None
    return fields


# Each is named for the field of `Environment` that it sets.
rendering_options = flags(
    click.option("--delegated-image", help="The image for Toolboxes with delegatedTypes."),
    click.option(
        "--toolbox-defaults",
        default="{}",
        metavar="JSON",
        callback=_toolbox_fields,
        help="Fields of a Toolbox's spec, for those that do not set them.",
    ),
    click.option(
        "--default-toolbox/--no-default-toolbox",
        default=True,
        help="Give a Toolbox to a namespace that has Tools and no admin's objects.",
    ),
    click.option(
        "--fixed-user/--no-fixed-user",
        default=True,
        help="Give server pods the user and group 65532, or leave them to the cluster, as on OpenShift.",
    ),
)


@click.command(context_settings={"show_default": True})
@click.option("--server-image", required=True, help="The image of server pods.")
@rendering_options
@click.option("--operator-namespace", envvar="POD_NAMESPACE", required=True, help="Where the operator runs.")
@click.option("--namespace", "namespaces", multiple=True, help="Watch only this namespace. May be repeated.")
@click.option("--cluster-id", default="", help="Part of managed logins' names. Default: its namespace's UID.")
@click.option(
    "--resync-seconds", default=60.0, type=click.FloatRange(min=1), help="How often to read it all."
)
@click.option("--address", default="0.0.0.0", help="The admin port's. Empty is all, of both IP families.")
@click.option("--admin-port", default=9090, type=click.IntRange(0, 65535), help="Probes and /metrics.")
@click.option("--log-level", default="info", type=click.Choice(["debug", "info", "warn", "error"], False))
@click.option("--logging-format", default="standard", type=click.Choice(["standard", "json"], False))
@click.option("--telemetry-otlp", metavar="URL", help="The collector for the operator's own telemetry.")
def run(
    namespaces: tuple[str, ...],
    resync_seconds: float,
    address: str,
    admin_port: int,
    log_level: str,
    logging_format: str,
    telemetry_otlp: str | None,
    **environment: Any,
) -> None:
    """Run the operator."""
    import logging

    import uvloop

    from toolbox_mcp.facade import telemetry
    from toolbox_operator.controller import manager
    from toolbox_operator.controller.reconciler import ControllerConfig
    from toolbox_operator.render.environment import Environment

    try:
        telemetry.start("toolbox-operator", log_level, logging_format, telemetry_otlp)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--telemetry-otlp") from None
    # Below this level kopf reports every event, and warns of the optional kinds that a cluster lacks.
    logging.getLogger("kopf").setLevel(logging.ERROR)
    config = ControllerConfig(Environment(**environment), namespaces, resync_seconds, address, admin_port)
    try:
        uvloop.run(manager.run(config))
    finally:
        telemetry.shutdown()
