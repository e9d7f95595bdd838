"""One operation as the fields of an HTTP tool. What cannot be sent as the document says is refused."""

import json
import keyword
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from toolbox_operator.importers.openapi import schemas
from toolbox_operator.importers.openapi.schemas import Description, Node, Shape, Unsupported, shape_of
from toolbox_operator.importers.writing import unused

Fields = dict[str, Any]

# OpenAPI says to ignore parameters with the first three names.
_SET_BY_THE_SOURCE = ("accept", "content-type", "authorization", "content-length", "host")
_FORM = "application/x-www-form-urlencoded"
_JSON_PATCH = "application/json-patch+json"
# A merge patch comes before other JSON, since it is an object like the one that the schema describes.
_MEDIA_PREFERENCES = (
    r"application/json(;.*)?",
    r"\*/\*",
    r"application/merge-patch\+json",
    r".*\+json",
    _FORM,
)
_READS = ("get", "head", "options")
_SEPARATORS = {"spaceDelimited": "spaces", "pipeDelimited": "|"}
_SYMBOLS = {"<": " before ", ">": " after ", "+": " plus "}
_LONGEST_NAME = 60
# An empty list gives an empty value, which a path refuses.
_PATH_LIST = '{{range $at, $item := .NAME}}{{if $at}},{{end}}{{$item}}{{else}}{{""}}{{end}}'


@dataclass(slots=True)
class Operation:
    api: Description
    method: str
    path: str
    node: Node
    shared_parameters: list[Any]
    omissions: list[str] = field(default_factory=list)
    """The optional inputs that the tool does not offer, and why."""
    _lists: dict[str, list[Fields]] = field(default_factory=dict)
    _taken: set[str] = field(default_factory=set)

    def tool(self) -> Fields:
        """Raises Unsupported."""
        declared = map(self.api.resolve, [*self.shared_parameters, *(self.node.get("parameters") or ())])
        by_place = {(each["in"], str(each["name"])): each for each in declared}
        # A name that is safe already keeps itself.
        for (place, name), each in sorted(by_place.items(), key=lambda item: _safe(item[0][1]) != item[0][1]):
            if place != "path" and not (place == "header" and name.lower() in _SET_BY_THE_SOURCE):
                self._try(partial(self._add_parameter, each), bool(each.get("required")))
        body = self.api.resolve(self.node.get("requestBody"))
        body_fields = self._try(partial(self._body, body), bool(body.get("required"))) if body else None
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

    def _try(self, add: Callable[[], Any], is_required: bool) -> Any:
        try:
            return add()
        except Unsupported as why:
            if is_required:
                raise
            self.omissions.append(str(why))
            return None

    def _add(self, listed: str, parameter: Fields, *, is_named: bool = True) -> str:
        """Returns the argument's name. With `is_named`, the value is sent under the API's own."""
        theirs = parameter["name"]
        self._taken.add(ours := unused(_safe(theirs), self._taken, "_"))
        sent_as = {"sentAs": theirs} if is_named and ours != theirs else {}
        self._lists.setdefault(listed, []).append(parameter | {"name": ours} | sent_as)
        return ours

    def _add_parameter(self, declared: Node) -> None:
        name, place = str(declared["name"]), declared["in"]
        if place not in ("query", "header") or "schema" not in declared:
            raise Unsupported(f"takes {name} as a {place if 'schema' in declared else 'serialized value'}")
        shape = shape_of(self.api, declared["schema"])
        required = bool(declared.get("required"))
        parameter = schemas.parameter(self.api, name, shape, declared.get("description"), required)
        if place == "query":
            self._add("queryParams", self._styled(parameter, shape, declared))
        elif shape.type == "map":
            raise Unsupported(f"takes the object {name} in its header")
        else:
            advice = " Separate values with commas." if shape.type == "array" else ""
            self._add("headerParams", _as_text(parameter, advice))

    def _styled(self, parameter: Fields, shape: Shape, encoding: Node) -> Fields:
        """For a query or form. `encoding` has the style."""
        style = encoding.get("style", "form")
        if style == "deepObject":
            return parameter | {"style": style}
        inner = shape_of(self.api, shape.keywords.get("items")) if shape.type == "array" else shape
        if inner.names_object or (inner is not shape and inner.type == "array"):
            raise Unsupported(f"takes the object {parameter['name']} in a style other than deepObject")
        if "array" in shape.types and not encoding.get("explode", style == "form"):
            return _as_text(parameter, f" Separate values with {_SEPARATORS.get(style, 'commas')}.")
        return parameter

    def _path_value(self, name: str, by_place: dict[tuple[str, str], Node]) -> str:
        declared = by_place.get(("path", name), {})
        shape = shape_of(self.api, declared.get("schema"))
        item = shape_of(self.api, shape.keywords.get("items")) if shape.type == "array" else shape
        if item.type in ("array", "map") or declared.get("style", "simple") != "simple":
            raise Unsupported(f"takes {name} in its path in a style other than plain values")
        parameter = schemas.parameter(self.api, name, shape, declared.get("description"), True)
        if shape.type in ("any", "string"):
            # With no id, DELETE /users/{id} would be DELETE /users/.
            parameter = _as_text(parameter) | {"excludedValues": ["^$"]}
        ours = self._add("pathParams", parameter, is_named=False)
        return _PATH_LIST.replace("NAME", ours) if shape.type == "array" else f"{{{{.{ours}}}}}"

    def _body(self, body: Node) -> Fields:
        media, declared, shape = self._content(body.get("content") or {})
        fields = {name: shape_of(self.api, each) for name, each in shape.properties.items()}
        fields = {name: each for name, each in fields.items() if not each.keywords.get("readOnly")}
        is_closed = "properties" in shape.keywords and not shape.is_open
        if not fields and (is_closed or not declared.get("schema")) and self.method in (*_READS, "delete"):
            return {}
        if media == _FORM:
            return self._form(fields, shape, declared.get("encoding") or {})
        headers = {"headers": {"Content-Type": "application/json" if media == "*/*" else media}}
        others = self._taken | set(re.findall(r"\{([^{}]+)\}", self.path))
        if fields and shape.type == "map" and not shape.is_open and not fields.keys() & others:
            parameters = [
                schemas.parameter(self.api, name, each, None, name in shape.required)
                | ({"nullable": True} if each.nullable else {})
                for name, each in fields.items()
            ]
            for parameter in parameters:
                self._add("bodyParams", parameter)
            return {"bodyFormat": "json"} | ({} if media in ("application/json", "*/*") else headers)
        whole = schemas.parameter(self.api, "body", shape, body.get("description"), True)
        return headers | {"requestBody": f"{{{{json .{self._add('bodyParams', whole, is_named=False)}}}}}"}

    def _content(self, content: Node) -> tuple[str, Node, Shape]:
        for pattern in _MEDIA_PREFERENCES:
            for media in filter(re.compile(pattern).fullmatch, content):
                declared = self.api.resolve(content[media])
                shape = shape_of(self.api, declared.get("schema"))
                # A JSON Patch is an array, whatever schema it shares with the other types.
                if media != _JSON_PATCH or "array" in shape.types:
                    return media, declared, shape
        raise Unsupported(
            f"takes a body of the type {json.dumps(list(content))[1:-1]}, "
            "which is neither a form nor JSON that its schema fits"
        )

    def _form(self, fields: dict[str, Shape], shape: Shape, encodings: Node) -> Fields:
        if not fields and (shape.is_open or "properties" not in shape.keywords):
            raise Unsupported("takes a form whose fields are unknown")

        def field_of(name: str, each: Shape) -> Fields:
            parameter = schemas.parameter(self.api, name, each, None, name in shape.required)
            encoding = encodings.get(name) or {}
            # With no style, an object goes as JSON text.
            is_styled = encoding.keys() & {"style", "explode"}
            return self._styled(parameter, each, encoding) if is_styled else parameter

        found = [self._try(partial(field_of, *each), each[0] in shape.required) for each in fields.items()]
        for parameter in filter(None, found):
            self._add("bodyParams", parameter)
        return {"bodyFormat": "form"}


def _safe(name: str) -> str:
    """A name that models' APIs take, and that Python SDKs can make an argument of."""
    spelt = re.sub("[<>+]", lambda found: _SYMBOLS[found[0]], name)
    plain = unicodedata.normalize("NFKD", spelt).encode("ascii", "ignore").decode()
    words = "_".join(re.findall(r"\w+", plain)).lstrip("_")[:_LONGEST_NAME] or "value"
    if words[0].isdigit():
        return f"n{words}"
    return f"{words}_" if keyword.iskeyword(words) or words == "model_config" else words


def _as_text(parameter: Fields, advice: str = "") -> Fields:
    if parameter["type"] == "string":
        return parameter
    text = {"name": parameter["name"], "type": "string", "description": parameter["description"] + advice}
    return text | {key: parameter[key] for key in ("required",) if key in parameter}
