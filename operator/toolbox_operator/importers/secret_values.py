"""Moves credentials and `${VAR}`s out of definitions, into a Secret and references to it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbox_mcp.facade.catalog import FieldPath, Finding, dotted
from toolbox_mcp.facade.files import variables
from toolbox_mcp.facade.secrets import is_credential
from toolbox_mcp.plugin.errors import ToolboxError
from toolbox_mcp.plugin.model import as_text
from toolbox_operator.api.kinds import SECRET
from toolbox_operator.api.names import CREDENTIALS_LABEL
from toolbox_operator.importers.writing import unused

# The operator must read these in the spec itself, or they are maps, which a Secret's text cannot be.
_STAY = ("name", "type", "labels", "queryParams", "headers")
# A spec takes certificates only from Secrets.
_CERTIFICATES = (("tls", "ca"), ("tls", "cert"))


class UnsetVariables(ToolboxError):
    """A Secret's value needs a variable that the environment lacks."""


@dataclass(slots=True)
class SecretValues:
    name: str
    label: str
    written: dict[str, str] = field(default_factory=dict, repr=False)
    """Each key's value as the file has it, with its `${VAR}`s masked."""

    def take(self, owner: str, body: Mapping[str, Any], under: FieldPath = ()) -> tuple[Any, list[Any]]:
        """The body without those values, and the `configFrom` that restores them."""
        references = []

        def without(value: Any, path: FieldPath) -> Any:
            if isinstance(value, dict):
                kept = {key: without(each, (*path, key)) for key, each in value.items()}
                # A key that was blank may be a restriction, which the schema tells later.
                return {key: each for key, each in kept.items() if each is not None or value[key] is None}
            if isinstance(value, list):
                # An element keeps its place, for the Secret's value to take.
                kept_items = (without(each, (*path, index)) for index, each in enumerate(value))
                return ["" if each is None else each for each in kept_items]
            text = str(as_text(value))
            if value is None or not must_move(path, text, str(body.get("type"))):
                return value
            key = self.keep(".".join(map(str, (owner, *path))), text)
            steps = ".".join(str(step).replace(".", r"\.") for step in (*under, *path))
            references.append({"path": steps, "secretKeyRef": {"name": self.name, "key": key}})
            return None

        return without(dict(body), ()), references

    def keep(self, wanted_key: str, text: str) -> str:
        """Returns the key that the text gets."""
        key = unused(re.sub(r"[^\w.-]", "_", wanted_key, flags=re.ASCII), self.written)
        self.written[key] = text
        return key

    def manifest(self, environment: Mapping[str, str]) -> dict[str, Any]:
        """Raises UnsetVariables."""
        values, unfilled = variables.fill(self.written, environment)
        if unfilled:
            raise UnsetVariables("; ".join(dict.fromkeys(each.message for each in unfilled)))
        return SECRET.manifest(
            metadata={"name": self.name, "labels": {CREDENTIALS_LABEL: self.label}},
            stringData={key: as_text(value) for key, value in values.items()},
        )


def must_move(path: FieldPath, text: str, source_type: str = "") -> bool:
    if len(path) == 1 and path[0] in _STAY:
        return False
    return path in _CERTIFICATES or variables.unmask(text) != text or is_credential(path, text, source_type)


def inlined(
    body: Mapping[str, Any], environment: Mapping[str, str], *, private: bool
) -> tuple[Any, list[Finding]]:
    """The body with the variables that could not move filled in, and what was done about each.

    Only `private` output may hold a value from the environment.
    """
    findings: list[Finding] = []

    def fill(text: str, path: FieldPath) -> Any:
        filled, unfilled = variables.fill(text, environment, path)
        references = list(variables.REFERENCE.finditer(variables.unmask(text)))
        subject = f"{dotted(path)}: {' and '.join(f'${{{each[1]}}}' for each in references)}"
        problem = f"{subject} cannot come from a Secret here"
        if unfilled:
            advice = "give it a default, write its value out, or set it and pass `--secrets include`"
            findings.append(Finding(f"{problem}, and has no value; {advice}", path))
        elif not private and variables.fill(text, {}, path) != (filled, []):
            advice = "write its value out, or pass `--secrets include` to have it filled in"
            findings.append(Finding(f"{problem}, and its value may be secret; {advice}", path))
        else:
            findings.append(Finding(f"{problem}, so it was filled in", path, severity="warning"))
        return filled

    return variables.map_masked(body, fill), findings
