"""Rewrites references, which are object names, to the names that the server knows things by."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from toolbox_mcp.facade.catalog import parameter_keys
from toolbox_operator.api.kinds import AUTH_SERVICE, MEMBER_KINDS, OWN_KINDS, RESOURCE
from toolbox_operator.api.objects import Object

_PARAMETER_LISTS = {key for kind in MEMBER_KINDS.values() for key in parameter_keys(kind.spec)}
_KIND_BY_TARGET = {kind.listed_as: kind.name for kind in OWN_KINDS if kind.listed_as}


@dataclass(frozen=True, slots=True)
class ServedNames:
    """Specs that are invalid pass through here too, so whatever has an unexpected shape is left alone."""

    by_kind: Mapping[str, Mapping[str, str]]

    @classmethod
    def of(cls, objects: Iterable[Object]) -> "ServedNames":
        by_kind: dict[str, dict[str, str]] = {}
        for each in objects:
            by_kind.setdefault(each.kind, {})[each.name] = str(each.spec.get("name") or each.name)
        return cls(by_kind)

    @property
    def used_by_tools(self) -> object:
        return self.by_kind.get(AUTH_SERVICE.name), self.by_kind.get(RESOURCE.name)

    def _name(self, kind: str, name: Any) -> Any:
        """A name that is no object's stays: it may be a prebuilt tool's, or a served name."""
        return self.by_kind.get(kind, {}).get(name, name) if isinstance(name, str) else name

    def in_definition(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """A Tool's or Prompt's references to AuthServices and to its App."""

        def parameter(each: Any) -> Any:
            return _changed(each, "authServices", _each(claim))

        def claim(each: Any) -> Any:
            return _changed(each, "name", lambda name: self._name(AUTH_SERVICE.name, name))

        body = _changed(body, "authRequired", _each(lambda name: self._name(AUTH_SERVICE.name, name)))
        body = _changed(
            body, "ui", lambda ui: _changed(ui, "resource", lambda n: self._name(RESOURCE.name, n))
        )
        for key in _PARAMETER_LISTS:
            body = _changed(body, key, _each(parameter))
        return dict(body)

    def in_source(self, body: Mapping[str, Any]) -> dict[str, Any]:
        body = _changed(body, "rowIdentity", self._with_auth_service)
        return dict(_changed(body, "claimSettings", _each(self._with_auth_service)))

    def _with_auth_service(self, mapping: Any) -> Any:
        return _changed(mapping, "authService", lambda name: self._name(AUTH_SERVICE.name, name))

    def in_rules(self, body: Mapping[str, Any], key: str) -> dict[str, Any]:
        """The subjects and targets of the policy rules, rate limits or screening rules under `key`."""
        return dict(_changed(body, key, _each(self._in_rule)))

    def _in_rule(self, rule: Any) -> Any:
        # An author must not escape a restriction on a served name by giving another object that name.
        restricts = isinstance(rule, dict) and rule.get("effect") != "allow"
        for key in ("subjects", "exempt"):
            rule = _changed(rule, key, _each(self._with_auth_service))
        return _changed(rule, "targets", _each(lambda target: self._in_target(target, restricts)))

    def _in_target(self, target: Any, keep_written: bool) -> Any:
        for key, kind in _KIND_BY_TARGET.items():
            written = target.get(key) if isinstance(target, dict) else None
            if isinstance(written, list):
                served = [self._name(kind, name) for name in written]
                kept = [name for name in written if keep_written and name not in served]
                target = target | {key: served + kept}
        return target


def _changed(mapping: Any, key: str, change: Any) -> Any:
    return mapping | {key: change(mapping[key])} if isinstance(mapping, dict) and key in mapping else mapping


def _each(change: Any) -> Any:
    return lambda items: [change(item) for item in items] if isinstance(items, list) else items
