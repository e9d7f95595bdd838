"""Renders a whole namespace. A catalog is a function of many objects, so none is rendered alone."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from toolbox_operator.api.kinds import ACCESS_POLICY, AUTH_SERVICE, TOOL, TOOLBOX, TOOLSET
from toolbox_operator.api.names import DEFAULT_LABEL
from toolbox_operator.api.objects import Object
from toolbox_operator.render.contents import Contents, read_contents
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import LoginRequest
from toolbox_operator.render.toolbox import RenderedToolbox, render_toolbox
from toolbox_operator.render.verdicts import PENDING, Verdict

DEFAULT_TOOLBOX: Mapping[str, Any] = {
    "metadata": {"name": "default", "labels": {DEFAULT_LABEL: "true"}},
    "spec": {},
}


@dataclass(frozen=True, slots=True)
class RenderedNamespace:
    contents: Contents
    toolboxes: Sequence[RenderedToolbox]
    unserved: Mapping[str, Verdict]
    """Why each object that no Toolbox has is not served, by id."""

    @property
    def logins(self) -> dict[str, LoginRequest]:
        """The managed logins to keep, by Source name."""
        return {each.login.source: each.login for each in self.contents.sources.values() if each.login}

    @property
    def disallowed_sources(self) -> set[str]:
        """The names of the Sources that ask for what an admin has not allowed."""
        entries = (each.entry for each in self.contents.sources.values())
        return {each.owner.name for each in entries if each.problem and each.problem.reason == "NotAllowed"}


def wants_default_toolbox(kinds: Set[str]) -> bool:
    """Never beside an admin's object, so that the default is no way around a policy."""
    has_admin = kinds & {TOOLBOX.name, ACCESS_POLICY.name, AUTH_SERVICE.name}
    return bool(kinds & {TOOL.name, TOOLSET.name}) and not has_admin


def render_namespace(
    objects: Sequence[Object], environment: Environment, previous: RenderedNamespace | None = None
) -> RenderedNamespace:
    """`objects` are one namespace's, with its Secrets and ConfigMaps. `previous` only saves work."""
    contents = read_contents(objects, environment, previous.contents if previous else None)
    earlier = {each.name: each for each in previous.toolboxes} if previous else {}
    toolboxes = [
        render_toolbox(each, contents, environment, earlier.get(each.name))
        for each in sorted(contents.of(TOOLBOX), key=lambda toolbox: toolbox.name)
        if not each.metadata.deletion_timestamp
    ]
    served = {id for toolbox in toolboxes for id in toolbox.entries}
    is_coming = environment.default_toolbox and wants_default_toolbox(
        {e.kind for e in contents.objects.values()}
    )
    unserved = {
        id: _why_unserved(each, contents, bool(toolboxes), is_coming)
        for id, each in contents.objects.items()
        if id not in served and each.kind != TOOLBOX.name
    }
    return RenderedNamespace(contents, toolboxes, unserved)


def _why_unserved(target: Object, contents: Contents, has_toolbox: bool, default_is_coming: bool) -> Verdict:
    entry = (
        contents.sources[target.id].entry
        if target.id in contents.sources
        else contents.members.get(target.id)
    )
    if entry and entry.problem:
        return entry.problem
    if default_is_coming:
        return Verdict(PENDING, "waiting for the default Toolbox")
    if not has_toolbox:
        return Verdict("NotSelected", "the namespace has no Toolbox; create one to serve this")
    if target.kind == ACCESS_POLICY.name:
        return Verdict("NotSelected", "none of the Toolboxes in spec.toolboxes exists", ("toolboxes",))
    return Verdict("NotSelected", "no Toolbox's selector matches its labels; label it, or widen a selector")
