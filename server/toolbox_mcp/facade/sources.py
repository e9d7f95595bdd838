"""What a source type is and can do, answered from the server's one table."""

import functools
import importlib
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from toolbox_mcp.catalog.load.files import prebuilt_documents
from toolbox_mcp.catalog.types import source_origin
from toolbox_mcp.catalog.validate.tools import READ_ONLY_SQL
from toolbox_mcp.embeddings import NATIVE_MODEL_TYPE, OpenAIModelConfig
from toolbox_mcp.plugin import Parameter
from toolbox_mcp.sources.delegated.names import SOURCE_TYPES
from toolbox_mcp.sources.registry import NATIVE_SOURCES, native_names
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.journal import create_journal_sql
from toolbox_mcp.sources.sql.templating import SqlTemplate, is_restricted
from toolbox_mcp.templates import Template, TemplateError

SQL_TYPES = native_names(lambda each: each.sql)
TLS_TYPES = native_names(lambda each: each.tls)
PREBUILT_TYPES = native_names(lambda each: each.prebuilt)
MANAGED_LOGIN_TYPES = native_names(lambda each: each.managed_logins)


def built_in_types() -> list[str]:
    """Native and delegated."""
    return sorted({*SOURCE_TYPES, *NATIVE_SOURCES})


def sql_dialect(source_type: str) -> Dialect:
    """Of one of SQL_TYPES."""
    dialect: Dialect = importlib.import_module(f"toolbox_mcp.sources.{source_type}.dialect").DIALECT
    return dialect


def is_native(source: Mapping[str, Any]) -> bool:
    return str(source.get("type")) in NATIVE_SOURCES


def is_delegated(source: Mapping[str, Any], *, with_plugins: bool = True) -> bool:
    """Not if a plugin that is installed here supplies the type, and will be where the source is served."""
    name = str(source.get("type"))
    return source_origin(name) == "delegated" if with_plugins else name in SOURCE_TYPES


def is_native_model(model: Mapping[str, Any]) -> bool:
    return model.get("type") == NATIVE_MODEL_TYPE


def runs_callers_sql(tool: Mapping[str, Any]) -> bool:
    """Whether a caller writes the tool's whole query, or any text into a part of it."""
    type_name = str(tool.get("type"))
    if "-execute-" in type_name:
        return True
    engine = type_name.partition("-")[0]
    try:
        parameters = _template_parameters(tool)
        if parameters and engine in SQL_TYPES:
            template = Template(str(tool.get("statement")))
            return bool(SqlTemplate(template, parameters, sql_dialect(engine)).callers_sql)
    except (ValidationError, TemplateError):
        return False  # The tool is invalid, and is told so.
    # Another program fills in the template, and writes any text as it is.
    return not all(map(is_restricted, parameters))


def needs_escaping(tool: Mapping[str, Any]) -> bool:
    """Whether only the server's escaping keeps a caller's text from becoming SQL."""
    if str(tool.get("type")).partition("-")[0] not in SQL_TYPES:
        return False
    try:
        return not all(map(is_restricted, _template_parameters(tool))) and not runs_callers_sql(tool)
    except ValidationError:
        return False


def _template_parameters(tool: Mapping[str, Any]) -> list[Parameter]:
    listed = tool.get("templateParameters")
    return list(map(Parameter.model_validate, listed if isinstance(listed, list) else ()))


def file_field(source: Mapping[str, Any]) -> str | None:
    """The field that names the source's local file or `:memory:`, if its type has one."""
    native = NATIVE_SOURCES.get(str(source.get("type")))
    return native.file_field if native else None


def writes_to_memory(source: Mapping[str, Any]) -> bool:
    """Whether each pod would keep what is written to the source for itself."""
    location = str(source.get(file_field(source) or "", ""))
    return bool(re.search(r"^(file:)?:memory:|[?&]mode=memory", location)) and not source.get("readOnly")


@functools.cache
def prebuilt_tools(source_type: str, toolset: str) -> list[Mapping[str, Any]]:
    """An empty `toolset` is all of them. Raises LookupError. The list is shared, so it must not change."""
    return [each.body for each in prebuilt_documents(f"{source_type}/{toolset}") if each.kind == "tool"]
