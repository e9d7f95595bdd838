"""One operation as the fields of an HTTP tool."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from toolbox_operator.importers.naming import unused
from toolbox_operator.importers.openapi import schemas
from toolbox_operator.importers.openapi.description import Description, Node, Unsupported

_LISTS = {"path": "pathParams", "query": "queryParams", "header": "headerParams"}
# OpenAPI says to ignore parameters with these names.
_SET_BY_THE_SOURCE = ("accept", "content-type", "authorization")
_FORM = "application/x-www-form-urlencoded"
_READS = ("get", "head", "options")


@dataclass(slots=True)
class Operation:
    api: Description
    method: str
    path: str
    node: Node
    shared_parameters: list[Any]
    omissions: list[str] = field(default_factory=list)
    """The optional inputs that the tool does not offer, and why."""
    _lists: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def tool(self) -> dict[str, Any]:
        """Raises Unsupported."""
        declared = map(self.api.resolve, [*self.shared_parameters, *(self.node.get("parameters") or ())])
        by_place = {(each["in"], str(each["name"])): each for each in declared}
        for (place, name), each in by_place.items():
            if place != "path" and not (place == "header" and name.lower() in _SET_BY_THE_SOURCE):
                self._try(lambda each=each: self._add_parameter(each), bool(each.get("required")))
        body = self.api.resolve(self.node.get("requestBody"))
        body_fields = self._try(lambda: self._body(body), bool(body.get("required"))) if body else None
        path = re.sub(r"\{([^{}]+)\}", lambda found: self._path_value(found[1], by_place), self.path)
        summary, detail = (self.node.get(key) for key in ("summary", "description"))
        texts = dict.fromkeys(str(each).strip().rstrip(".") + "." for each in (summary, detail) if each)
        return {
            "description": schemas.prose(" ".join(texts) or f"{self.method.upper()} {self.path}"),
            "method": self.method.upper(),
            "path": path.lstrip("/") or "./",
            **({"annotations": {"readOnlyHint": True}} if self.method in _READS else {}),
            **(body_fields or {}),
            **self._lists,
        }

    def _try(self, add: Any, is_required: bool) -> Any:
        try:
            return add()
        except Unsupported as why:
            if is_required:
                raise
            self.omissions.append(str(why))
            return None

    def _taken(self) -> set[str]:
        return {each["name"] for listed in self._lists.values() for each in listed}

    def _add(self, listed: str, parameter: dict[str, Any]) -> None:
        self._lists.setdefault(listed, []).append(parameter)

    def _add_parameter(self, declared: Node) -> None:
        name, place = str(declared["name"]), declared["in"]
        if place not in _LISTS or "schema" not in declared:
            raise Unsupported(f"takes {name} as a {place if 'schema' in declared else 'serialized value'}")
        parameter = self._parameter(name, declared, bool(declared.get("required")))
        if name in self._taken():
            raise Unsupported(f"takes {name} in two places")
        if parameter["type"] == "map":
            raise Unsupported(f"takes the object {name} in its {place}")
        repeats = place == "query" and declared.get("explode", declared.get("style", "form") == "form")
        if parameter["type"] == "array" and not repeats:
            separator = {"spaceDelimited": "spaces", "pipeDelimited": "|"}.get(
                declared.get("style", ""), "commas"
            )
            parameter = _as_text(parameter, f" Separate values with {separator}.")
        self._add(_LISTS[place], _as_text(parameter) if place == "header" else parameter)

    def _parameter(self, name: str, declared: Node, required: bool) -> dict[str, Any]:
        return schemas.parameter(
            self.api, name, declared.get("schema"), declared.get("description"), required
        )

    def _path_value(self, name: str, by_place: dict[tuple[str, str], Node]) -> str:
        """A path's values are placed by position, so one may take another name where its own is in use."""
        declared = by_place.get(("path", name), {})
        own = unused(re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII), self._taken(), "_")
        parameter = self._parameter(own, declared, True)
        if parameter["type"] in ("array", "map") or declared.get("style", "simple") != "simple":
            raise Unsupported(f"takes {name} in its path in a style other than one plain value")
        self._add("pathParams", parameter)
        return f"{{{{.{own}}}}}"

    def _body(self, body: Node) -> dict[str, Any]:
        content = body.get("content") or {}
        media = _best_media_type(list(content))
        declared = self.api.resolve(content[media]).get("schema")
        schema = schemas.flattened(self.api, declared)
        writable = {
            name: each
            for name, each in schema["properties"].items()
            if not self.api.resolve(each).get("readOnly")
        }
        headers = {} if media in ("application/json", "*/*", _FORM) else {"headers": {"Content-Type": media}}
        in_path = set(re.findall(r"\{([^{}]+)\}", self.path))
        if (
            writable
            and not writable.keys() & self._taken()
            and (media == _FORM or not writable.keys() & in_path)
        ):
            self._lists["bodyParams"] = [
                schemas.parameter(self.api, name, each, None, name in schema["required"])
                for name, each in writable.items()
            ]
            return {"bodyFormat": "form" if media == _FORM else "json"} | headers
        if media == _FORM:
            raise Unsupported("takes a form whose fields are unknown, or share names with its parameters")
        name = unused("body", self._taken(), "_")
        self._add(
            "bodyParams",
            schemas.parameter(self.api, name, declared or {"type": "object"}, body.get("description"), True),
        )
        return (
            {"headers": {"Content-Type": "application/json"}}
            | headers
            | {"requestBody": f"{{{{json .{name}}}}}"}
        )


def _as_text(parameter: dict[str, Any], advice: str = "") -> dict[str, Any]:
    if parameter["type"] == "string":
        return parameter
    text = {"name": parameter["name"], "type": "string", "description": parameter["description"] + advice}
    return text | {key: parameter[key] for key in ("required",) if key in parameter}


def _best_media_type(offered: list[str]) -> str:
    """A merge patch comes before other JSON, since it is an object like the one that the schema describes."""
    preferences = (
        r"application/json\b.*",
        r"\*/\*",
        r"application/merge-patch\+json",
        r".*\+json",
        re.escape(_FORM),
    )
    for pattern in preferences:
        for media in offered:
            if re.fullmatch(pattern, media):
                return media
    raise Unsupported(
        f"takes a body of the type {json.dumps(offered)[1:-1]}, which is neither JSON nor a form"
    )
