"""How screening rules are declared."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from toolbox_mcp.access.config import Certificates, Subject, TargetSelector, Url
from toolbox_mcp.plugin import Duration, Model, Secret, Text
from toolbox_mcp.plugin.model import Restriction
from toolbox_mcp.screening.google_tokens import parse_key
from toolbox_mcp.screening.patterns import compile_pattern


def _check_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


class ScannerConfig(Model):
    """The fields of every outside scanner."""

    timeout: Duration = Field(5.0, description="Longest wait for a verdict. Default 5s.")
    fail_open: bool = Field(False, description="Let the call go on when the scanner gives no verdict.")


class WebhookConfig(ScannerConfig):
    """A service of your own that answers {"allow": true} or {"allow": false}."""

    url: Url = Field(description="Where the content is posted.")
    headers: Mapping[str, Secret] = Field({}, description="Headers to send, such as Authorization.")
    ca: Certificates | None = Field(None, description="PEM certificates that sign the webhook's own.")


class ModelArmorConfig(ScannerConfig):
    """Google Cloud's Model Armor."""

    template: str = Field(
        pattern=r"^projects/[a-z0-9:.-]+/locations/[a-z0-9-]+/templates/[A-Za-z0-9_-]+$",
        description="projects/PROJECT/locations/LOCATION/templates/TEMPLATE.",
    )
    endpoint: Url | None = Field(None, description="Default https://modelarmor.LOCATION.rep.googleapis.com.")
    service_account_key: Secret | None = Field(
        None, description="The JSON text of a service account key. Default: the workload's own identity."
    )

    @field_validator("service_account_key")
    @classmethod
    def _check_key(cls, key: SecretStr) -> SecretStr:
        parse_key(key.get_secret_value())
        return key


class ScreeningRule(Restriction):
    """Checks what goes into or comes out of calls. Its steps run in the order of these fields."""

    name: str | None = Field(None, description="Shown in refusals and audit records. Default: its position.")
    targets: tuple[TargetSelector, ...] | None = Field(
        None, min_length=1, description="Screens whatever matches any entry. Unset is everything."
    )
    exempt: tuple[Subject, ...] = Field((), description="Callers that the rule does not apply to.")
    apply_to: tuple[Literal["arguments", "results"], ...] = Field(
        ("results",), min_length=1, description="arguments, results or both. Results include error text."
    )
    mask_columns: tuple[Text, ...] = Field(
        (), description="Columns and JSON fields, at any depth and in any case, whose values are hidden."
    )
    detect: tuple[Literal["email", "card", "key"], ...] = Field(
        (), description="Built-in patterns: e-mail addresses, card numbers, and common key formats."
    )
    patterns: tuple[Annotated[str, Field(max_length=2048), AfterValidator(_check_pattern)], ...] = Field(
        (), description="Your own patterns, in RE2 syntax."
    )
    action: Literal["redact", "block"] = Field(
        "redact", description="Whether a match of detect or patterns is replaced, or fails the call."
    )
    webhook: WebhookConfig | None = Field(None, description="Ask a webhook for a verdict.")
    model_armor: ModelArmorConfig | None = Field(None, description="Ask Model Armor for a verdict.")

    @model_validator(mode="after")
    def _check_steps(self) -> Self:
        if not (self.mask_columns or self.detect or self.patterns or self.webhook or self.model_armor):
            raise ValueError("checks nothing; set maskColumns, detect, patterns, webhook or modelArmor")
        if self.mask_columns and "results" not in self.apply_to:
            raise ValueError("maskColumns works on results; add results to applyTo")
        return self
