"""The `telemetry` block of the settings."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator

from toolbox_mcp.plugin import Model, Secret

Signal = Literal["traces", "metrics", "logs"]
OtlpProtocol = Literal["http/protobuf", "grpc"]
SIGNALS: tuple[Signal, ...] = ("traces", "metrics", "logs")


def check_endpoint(endpoint: str) -> str:
    """Return a collector's address, or raise ValueError without repeating it: it may hold a password."""
    try:
        url = urlsplit(endpoint if "://" in endpoint else f"https://{endpoint}")
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not re.fullmatch(r"[!-~]+", endpoint):
        raise ValueError("must be a URL such as http://collector:4318, or host:port")
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("cannot hold a login, a query or a fragment; send credentials as headers")
    return endpoint


Endpoint = Annotated[str, Field(max_length=2048), AfterValidator(check_endpoint)]


class OtlpConfig(Model):
    """An OpenTelemetry collector."""

    endpoint: Endpoint = Field(description="A URL such as http://collector:4318, or host:port for TLS.")
    protocol: OtlpProtocol | None = Field(None, description="How to send. Default http/protobuf.")
    headers: Mapping[str, Secret] = Field({}, description="Headers to send, such as an API key.")
    ca: str | None = Field(None, description="PEM certificates to trust in place of the system's.")
    signals: tuple[Signal, ...] = Field(SIGNALS, description="What to send. Default all three.")

    @field_validator("headers")
    @classmethod
    def _sendable(cls, headers: Mapping[str, SecretStr]) -> Mapping[str, SecretStr]:
        for name, value in headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                raise ValueError("a header's name may hold only letters, digits, dots, - and _")
            if not re.fullmatch(r"[ -~]*", value.get_secret_value().strip()):
                raise ValueError(f"the value of {name} must be one line of printable ASCII")
        return headers

    @field_validator("ca")
    @classmethod
    def _pem(cls, ca: str | None) -> str | None:
        if ca is not None and "-----BEGIN CERTIFICATE-----" not in ca:
            raise ValueError("must be the PEM text of a certificate, not a file's name")
        return ca


class SamplingConfig(Model):
    """Which traces are exported."""

    ratio: float = Field(1, ge=0, le=1, description="The share of traces to keep, from 0 to 1.")
    follow_caller: bool = Field(
        True, description="A caller's traceparent decides for its own trace, in place of the ratio."
    )


class TelemetryConfig(Model):
    """Where traces, metrics and logs go. What is unset here comes from the OTEL_* variables."""

    otlp: OtlpConfig | None = Field(None, description="The collector to export to.")
    sampling: SamplingConfig | None = Field(None, description="Which traces to export. Default all.")
