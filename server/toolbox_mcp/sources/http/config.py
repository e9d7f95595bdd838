"""The fields of an HTTP source and of its tools."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, urlsplit

from pydantic import BeforeValidator, Field

from toolbox_mcp.plugin import ConfigError, Duration, Parameter, Secret, SourceConfig, Text, ToolConfig
from toolbox_mcp.plugin.parameters import Item, ParameterType

SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE")

_HttpType = Literal[ParameterType, "any"]


def _upper(method: Any) -> Any:
    return method.upper() if isinstance(method, str) else method


class HttpSourceConfig(SourceConfig):
    """An HTTP API."""

    base_url: str = Field(description="The http or https address that every tool's path must stay under.")
    timeout: Duration | None = Field(
        None, description="Longest a request may take, within limits.timeout if that is set."
    )
    headers: Mapping[str, Secret] = Field({}, description="Headers sent with every request.")
    query_params: Mapping[str, Secret] = Field({}, description="Query parameters sent with every request.")
    return_full_error: bool = Field(False, description="Show the agent the body of a reply that is not 2xx.")
    disable_ssl_verification: bool = Field(False, description="Accept any TLS certificate.")
    allow_private_networks: bool = Field(
        False, description="Reach private and loopback addresses. A Source object never reaches loopback."
    )
    allowed_ip_ranges: tuple[str, ...] = Field((), description="Private addresses or CIDR ranges to allow.")
    custom_blocked_ip_ranges: tuple[str, ...] = Field((), description="Addresses or CIDR ranges to refuse.")


class HttpItem(Item):
    """The rules for one value that is sent to an API."""

    type: _HttpType = Field(description="The type of the value; any takes all JSON.")  # type: ignore[assignment]
    items: "HttpItem | None" = Field(None, description="The rules for each element of an array.")


class HttpParameter(Parameter):
    """An argument that is sent under a name: in the query, a header, or a body with bodyFormat."""

    type: _HttpType = Field(description="The type of the value; any takes all JSON.")  # type: ignore[assignment]
    items: HttpItem | None = Field(None, description="The rules for each element of an array.")
    sent_as: str | None = Field(None, min_length=1, description="The API's name for it. Default its own.")
    style: Literal["deepObject"] | None = Field(
        None, description="deepObject sends a map or array in a query or form as name[key]=value."
    )
    nullable: bool = Field(False, description="Send a null argument in a JSON body, and do not drop it.")

    @property
    def keeps_null(self) -> bool:
        return self.nullable

    @property
    def wire_name(self) -> str:
        return self.sent_as or self.name


class HttpToolConfig(ToolConfig):
    """One request to an HTTP API."""

    method: Annotated[
        Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE"], BeforeValidator(_upper)
    ] = Field(description="The HTTP method.")
    path: Text = Field(
        description="A template over pathParams, under the source's baseUrl. May hold a query."
    )
    headers: Mapping[str, Text] = Field({}, description="Headers that add to or replace the source's.")
    request_body: Text | None = Field(None, description="A template over bodyParams.")
    body_format: Literal["json", "form"] | None = Field(
        None, description="In place of requestBody: send the given bodyParams as an object or a form."
    )
    path_params: tuple[Parameter, ...] = Field((), description="Parameters that the path reads.")
    query_params: tuple[HttpParameter, ...] = Field((), description="Parameters sent in the query.")
    body_params: tuple[HttpParameter, ...] = Field((), description="Parameters that make up the body.")
    header_params: tuple[HttpParameter, ...] = Field((), description="Parameters sent as headers.")

    @property
    def all_params(self) -> tuple[Parameter, ...]:
        return self.path_params + self.query_params + self.body_params + self.header_params

    @property
    def writes(self) -> bool:
        """A POST that only searches can say so with readOnlyHint."""
        is_search = self.method == "POST" and self.annotations and self.annotations.read_only_hint
        return not (self.method in SAFE_METHODS or is_search)


def base_url(config: HttpSourceConfig) -> SplitResult:
    try:
        base = urlsplit(config.base_url.strip())
        if base.scheme in ("http", "https") and base.hostname and base.port != 0:
            base.hostname.encode("idna")
            return base._replace(fragment="")
    except ValueError:
        pass
    raise ConfigError("must be an http or https address, such as https://api.example.com/v1/", "baseUrl")
