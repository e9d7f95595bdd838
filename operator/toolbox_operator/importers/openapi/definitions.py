"""The source, tools and toolset of a whole document."""

import hashlib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from toolbox_mcp.facade.catalog import Document, suggestion
from toolbox_mcp.facade.files import variables
from toolbox_operator.importers.openapi.operations import Operation
from toolbox_operator.importers.openapi.schemas import Description, Node, Unsupported, prose
from toolbox_operator.importers.writing import slug, unused

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_LONGEST_TOOL_NAME = 40


@dataclass(frozen=True, slots=True)
class Choice:
    """What to import. No tags, or no methods, means all."""

    name: str
    base_url: str | None = None
    tags: Collection[str] = ()
    methods: Collection[str] = ()


def definitions(api: Description, choice: Choice) -> tuple[list[Document], list[str]]:
    """With notes on what is left out. Raises Unsupported when nothing can be imported."""
    notes: list[str] = []
    base_url = _base_url(api, choice)
    source = {"name": choice.name, "type": "http", "baseUrl": base_url}
    tools: dict[str, Document] = {}
    schemes: dict[str, None] = {}
    for operation in _operations(api, choice, base_url, notes):
        label = f"{operation.method.upper()} {operation.path}"
        try:
            fields = operation.tool()
            schemes |= dict.fromkeys(
                next(iter(operation.node.get("security", api.root.get("security")) or [{}]))
            )
        except Unsupported as why:
            notes.append(f"skipped {label}: it {why}")
            continue
        except (AttributeError, LookupError, TypeError):
            notes.append(f"skipped {label}: its description does not follow OpenAPI")
            continue
        notes += [f"{label}: left out an optional input: it {why}" for why in operation.omissions]
        name = unused(_tool_name(operation), tools, "_")
        tools[name] = Document("tool", name, {"name": name, "type": "http", "source": choice.name} | fields)
    if not tools:
        raise Unsupported("; ".join(["has no operation that matches and can be imported", *notes[:5]]))
    source |= _credentials(api, schemes, choice.name, notes)
    about = prose(api.resolve(api.root.get("info")).get("title") or choice.name)
    toolset = {"name": choice.name, "description": about, "tools": list(tools)}
    documents = [Document("source", choice.name, source), *tools.values()]
    return [*documents, Document("toolset", choice.name, toolset)], notes


def _operations(api: Description, choice: Choice, base_url: str, notes: list[str]) -> Iterator[Operation]:
    # --base-url stands for the document's first server, or for every server if it names none.
    first = next(iter(api.root.get("servers") or ()), None)
    served = {base_url, _server_url(api, first)} if first else set()
    tags: set[str] = set()
    for path, written in api.resolve(api.root.get("paths")).items():
        try:
            item = api.resolve(written)
        except Unsupported as why:
            notes.append(f"skipped {path}: it {why}")
            continue
        for method in choice.methods or METHODS:
            if not isinstance(node := item.get(method), dict):
                continue
            tagged = set(map(str, node.get("tags") or ())) if choice.tags else set()
            tags |= tagged
            if not choice.tags or tagged.intersection(choice.tags):
                own = node.get("servers") or item.get("servers")
                if own and served and served.isdisjoint(_server_url(api, each) for each in own):
                    notes.append(
                        f"skipped {method.upper()} {path}: it has a server of its own; see --base-url"
                    )
                else:
                    yield Operation(api, method, path, node, item.get("parameters") or [])
    which = "operation with those methods" if choice.methods else "operation"
    notes += [
        f'no {which} has the tag "{tag}"{suggestion(tag, tags)}' for tag in choice.tags if tag not in tags
    ]


def _tool_name(operation: Operation) -> str:
    """Many clients take only letters, digits, _ and -, and at most 64 of them with a prefix of their own."""
    given = str(operation.node.get("operationId") or f"{operation.method} {operation.path}")
    name = "_".join(re.findall("[A-Za-z0-9-]+", given))
    if not name[:1].isalpha():
        name = f"{operation.method}_{name}".rstrip("_")
    if len(name) <= _LONGEST_TOOL_NAME:
        return name
    # Long ids differ at either end. A digest keeps each distinct, whatever else is imported with it.
    return f"{name[:17]}_{name[-17:]}_{hashlib.sha256(given.encode()).hexdigest()[:4]}"


def _base_url(api: Description, choice: Choice) -> str:
    url = choice.base_url or _server_url(api, next(iter(api.root.get("servers") or ()), None))
    if urlsplit(url).scheme not in ("http", "https"):
        raise Unsupported("names no server with a whole http or https address; give one with --base-url")
    return url.rstrip("/") + "/"


def _server_url(api: Description, written: Any) -> str:
    server = api.resolve(written)
    values = api.resolve(server.get("variables"))
    url = re.sub(
        r"\{(\w+)\}",
        lambda found: str(api.resolve(values.get(found[1])).get("default")),
        str(server.get("url")),
    )
    return url.rstrip("/") + "/"


def _credentials(api: Description, schemes: Collection[str], source: str, notes: list[str]) -> dict[str, Any]:
    """Each scheme's value is a variable, which the conversion turns into a reference to a Secret."""
    declared = api.resolve(api.resolve(api.root.get("components")).get("securitySchemes"))
    fields: dict[str, dict[str, str]] = {"headers": {"Accept": "application/json, */*;q=0.5"}}
    for name in schemes:
        place = _place(api.resolve(declared.get(name)))
        if place is None:
            notes.append(f"the security scheme {name} is not carried over; add its credential to the Source")
            continue
        section, key, prefix = place
        variable = slug(f"{source}-{name}").upper().replace("-", "_")
        if key not in fields.setdefault(section, {}):
            fields[section][key] = variables.mask(f"{prefix}${{{variable}}}")
            notes.append(f"the security scheme {name} takes its value from the variable {variable}")
    return dict(fields)


def _place(scheme: Node) -> tuple[str, str, str] | None:
    kind = scheme.get("type")
    if kind == "apiKey" and scheme.get("in") in ("header", "query"):
        return "headers" if scheme["in"] == "header" else "queryParams", str(scheme.get("name")), ""
    if kind in ("http", "oauth2", "openIdConnect"):
        return "headers", "Authorization", f"{str(scheme.get('scheme', 'bearer')).capitalize()} "
    return None
