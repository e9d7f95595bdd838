"""Starts, changes and ends exporting. It decides where each signal goes without importing the SDK."""

import logging
import os
import re
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec
from pydantic import SecretStr

from toolbox_mcp.telemetry.config import SIGNALS, OtlpConfig, Signal, TelemetryConfig, check_endpoint

if TYPE_CHECKING:
    from toolbox_mcp.telemetry.sdk import Sdk

logger = logging.getLogger(__name__)

_sdk: "Sdk | None" = None
_changing = threading.Lock()


class Destination(msgspec.Struct, frozen=True):
    """Where one signal goes. The SDK takes the rest from the OTEL_* variables."""

    signal: Signal
    url: str
    grpc: bool
    headers: Mapping[str, SecretStr] = msgspec.field(default_factory=dict)
    ca: str | None = None


def configure(service_name: str, config: TelemetryConfig | None = None) -> None:
    """Export as `config` and the OTEL_* variables say. Call it again on each reload.

    It never waits for a collector, but the first one makes it import the SDK.
    """
    global _sdk
    config = config or TelemetryConfig()
    wanted = destinations(config.otlp)
    with _changing:
        if _sdk is None and wanted:
            try:
                from toolbox_mcp.telemetry.sdk import Sdk

                _sdk = Sdk(service_name)
            except ValueError as error:
                logger.warning("Cannot export telemetry: %s", error)
        if _sdk is not None:
            _sdk.apply(wanted, config.sampling)


def shutdown(timeout: float = 3.0) -> None:
    """Send what is waiting, and stop. A collector that does not answer delays this by `timeout` at most."""
    with _changing:
        if _sdk is not None:
            _sdk.stop(timeout)


def destinations(otlp: OtlpConfig | None) -> dict[Signal, Destination]:
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return {}
    signals = otlp.signals if otlp else SIGNALS
    return {signal: found for signal in signals if (found := _destination(signal, otlp))}


def otlp_option(signal: Signal, option: str) -> str:
    """The signal's own variable if that is set, and else the shared one."""
    return _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{option}") or _variable(
        f"OTEL_EXPORTER_OTLP_{option}"
    )


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _destination(signal: Signal, otlp: OtlpConfig | None) -> Destination | None:
    url = otlp.endpoint if otlp else otlp_option(signal, "ENDPOINT")
    if not url or _variable(f"OTEL_{signal.upper()}_EXPORTER").lower() == "none":
        return None
    try:
        check_endpoint(url)
    except ValueError as error:
        logger.warning("Cannot export %s: OTEL_EXPORTER_OTLP_ENDPOINT %s", signal, error)
        return None
    protocol = (otlp and otlp.protocol) or otlp_option(signal, "PROTOCOL").lower()
    if protocol not in ("", "grpc", "http/protobuf"):
        logger.warning("OTEL_EXPORTER_OTLP_PROTOCOL must be grpc or http/protobuf; using http/protobuf")
    if "://" not in url:
        scheme = "http" if otlp_option(signal, "INSECURE").lower() == "true" else "https"
        url = f"{scheme}://{url}"
    is_whole_url = not otlp and _variable(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    if protocol != "grpc" and not is_whole_url:
        url = re.sub(r"(/v1/(traces|metrics|logs))?/?$", f"/v1/{signal}", url, count=1)
    if otlp is None:
        return Destination(signal, url, protocol == "grpc")
    return Destination(signal, url, protocol == "grpc", otlp.headers, otlp.ca)
