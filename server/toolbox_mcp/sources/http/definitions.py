"""Checks HTTP sources and tools at load, and prepares each tool's request."""

import base64
import re
from collections.abc import Mapping
from ipaddress import ip_address
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, parse_qsl, unquote

from toolbox_mcp.plugin import ArgumentError, BuildContext, Call, ConfigError, Rows, Secret, Tool, ToolError
from toolbox_mcp.secrets import credentials_in, credentials_in_code, redacted, redacted_json, spellings_of
from toolbox_mcp.sources.http.addresses import AddressRules
from toolbox_mcp.sources.http.config import HttpSourceConfig, HttpToolConfig, base_url
from toolbox_mcp.sources.http.requests import CONTROL_CHARACTER, RequestPlan, absence_advice
from toolbox_mcp.templates import AbsentValue, RenderError, Template, compile_field

if TYPE_CHECKING:
    from toolbox_mcp.sources.http.source import HttpSource

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_FRAMING_HEADERS = ("Connection", "Content-Length", "Transfer-Encoding", "Upgrade")
_WORKS_IN = {
    "sentAs": "in a body it needs bodyFormat",
    "style": "it is for queryParams, and for bodyParams with bodyFormat: form",
    "nullable": "it is for bodyParams with bodyFormat: json",
}
_SAMPLES = {"integer": 1, "float": 1.0, "boolean": True, "array": ["x"], "map": {"x": "x"}}
_CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}


def validate_source(config: HttpSourceConfig, context: BuildContext) -> None:
    host = str(base_url(config).hostname)
    _checked_headers(_revealed(config.headers))
    rules = AddressRules.of(config, context.sandbox)
    if config.disable_ssl_verification:
        context.warn("anyone on the network path can read and change requests", "disableSslVerification")
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return
    if refusal := rules.refusal(str(address)):
        if context.sandbox.confined:
            raise ConfigError(f"the address is refused: {refusal}", "baseUrl")
        context.warn(f"calls will fail, since the address is refused: {refusal}", "baseUrl")


def build_tool(config: HttpToolConfig, context: BuildContext) -> Tool:
    source: HttpSourceConfig = context.source
    base = base_url(source)
    if re.match(r"\s*([A-Za-z][A-Za-z0-9+.-]*:)?//", config.path):
        raise ConfigError("cannot name a host; that goes in the source's baseUrl", "path")
    for place, parameter in enumerate(config.header_params):
        if _header_name(parameter.wire_name, "headerParams", place, "name") == "Host":
            raise ConfigError("a caller cannot choose the Host header", "headerParams", place, "name")
    _check_wire_fields(config)
    plan = RequestPlan(
        config,
        base,
        path=compile_field(config.path, [each.name for each in config.path_params], "path"),
        body=_body_template(config),
        query=[*parse_qsl(base.query, keep_blank_values=True), *_revealed(source.query_params).items()],
        headers=_implied_headers(config, base)
        | _checked_headers(_revealed(source.headers))
        | _checked_headers(config.headers),
    )
    _check_all_sent(plan)
    _try_path(plan, context)
    _try_absent_values(plan, context)
    in_code = credentials_in_code(f"{config.path} {config.request_body}")
    sent = {"baseUrl": source.base_url, "queryParams": source.query_params, "headers": plan.headers}
    in_errors = {*credentials_in(sent), *in_code}
    in_results = spellings_of({*credentials_in(sent, surely=True), *in_code})

    async def run(api: "HttpSource", call: Call) -> Rows:
        try:
            rows = await api.send(plan.request(call.arguments), call)
        except ToolError as error:
            error.args = (redacted(str(error), in_errors),)
            raise
        rows.items = redacted_json(rows.items, in_results, is_cut=bool(rows.truncated))
        return rows

    return Tool(run, config.all_params, marks_writes=True)


def _check_wire_fields(config: HttpToolConfig) -> None:
    """A field that the request would not honour is an error, since the API would get something else."""
    in_body = {"json": ("sentAs", "nullable"), "form": ("sentAs", "style")}.get(config.body_format or "", ())
    for key, parameters, honoured in (
        ("queryParams", config.query_params, ("sentAs", "style")),
        ("headerParams", config.header_params, ("sentAs",)),
        ("bodyParams", config.body_params, in_body),
    ):
        for place, each in enumerate(parameters):
            for field, value in (
                ("sentAs", each.sent_as),
                ("style", each.style),
                ("nullable", each.nullable),
            ):
                if value and field not in honoured:
                    raise ConfigError(f"has no effect here; {_WORKS_IN[field]}", key, place, field)
            if each.sent_as and sum(other.wire_name == each.sent_as for other in parameters) > 1:
                raise ConfigError("another parameter is sent under this name", key, place, "sentAs")


def _body_template(config: HttpToolConfig) -> Template | None:
    if config.request_body and config.body_format:
        raise ConfigError("set requestBody or bodyFormat, not both", "bodyFormat")
    if config.request_body:
        names = [parameter.name for parameter in config.body_params]
        return compile_field(config.request_body, names, "requestBody")
    if config.body_params and not config.body_format:
        raise ConfigError("these are never sent; add a requestBody, or bodyFormat: json", "bodyParams")
    return None


def _check_all_sent(plan: RequestPlan) -> None:
    """The caller would take the value for stored, or the filter for applied."""
    copied = {parameter.value_from_param for parameter in plan.tool.all_params}
    for key, parameters, template, field in (
        ("pathParams", plan.tool.path_params, plan.path, "path"),
        ("bodyParams", plan.tool.body_params, plan.body, "requestBody"),
    ):
        for place, parameter in enumerate(parameters):
            if template and not template.reads(parameter.name) and parameter.name not in copied:
                advice = f"use {{{{.{parameter.name}}}}} in {field}, or remove the parameter"
                raise ConfigError(f'"{parameter.name}" is never sent; {advice}', key, place)


def _try_absent_values(plan: RequestPlan, context: BuildContext) -> None:
    """Tells the author at load of the calls that a write will refuse."""
    for key, parameters, template in (
        ("pathParams", plan.tool.path_params, plan.path),
        ("bodyParams", plan.tool.body_params, plan.body),
    ):
        samples = {parameter.name: _SAMPLES.get(parameter.type, "x") for parameter in parameters}
        for place, parameter in enumerate(parameters):
            if template and not parameter.required and parameter.default is None:
                try:
                    plan.parts(template, samples | {parameter.name: None})
                except RenderError as error:
                    if isinstance(error, AbsentValue) and error.name == parameter.name:
                        context.warn(absence_advice(parameter.name), key, place)


def _try_path(plan: RequestPlan, context: BuildContext) -> None:
    """Finds at load the usual mistake: a path that starts with / beside a baseUrl that has a path."""
    samples = {parameter.name: "x" for parameter in plan.tool.path_params}
    try:
        plan.url(samples)
    except RenderError:
        pass
    except ArgumentError as error:
        message = f"{error}; end baseUrl with a /, and write the path from there down"
        if plan.path.is_constant:
            raise ConfigError(message, "path") from None
        context.warn(message, "path")


def _implied_headers(config: HttpToolConfig, base: SplitResult) -> dict[str, str]:
    headers = {}
    if config.body_format:
        headers["Content-Type"] = _CONTENT_TYPES[config.body_format]
    if base.username:
        login = unquote(f"{base.username}:{base.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    return headers


def _revealed(secrets: Mapping[str, Secret]) -> dict[str, str]:
    return {name: secret.get_secret_value() for name, secret in secrets.items()}


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if CONTROL_CHARACTER.search(value.strip()):
            raise ConfigError("a header cannot hold a line break or control character", "headers", name)
    return {_header_name(name, "headers", name): value.strip() for name, value in headers.items()}


def _header_name(name: str, *path: str | int) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigError("is not a valid header name", *path)
    if name.title() in _FRAMING_HEADERS:
        raise ConfigError("the server sets this header itself", *path)
    return name.title()
