"""Renders a whole namespace. A catalog is a function of many objects, so none is rendered alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from toolbox_mcp.facade.sources import built_in_types
from toolbox_operator.api.kinds import ACCESS_POLICY, TOOLBOX
from toolbox_operator.api.objects import Metadata, Object
from toolbox_operator.api.readiness import MISSING_REFERENCE, NOT_ALLOWED, NOT_SELECTED, PENDING, Readiness
from toolbox_operator.render.access import NamespaceAccess
from toolbox_operator.render.access_record import AccessRecord
from toolbox_operator.render.contents import Contents, read_contents
from toolbox_operator.render.default_toolbox import NO_DEFAULT_ADVICE, forbids_default, wants_default_toolbox
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.managed import LoginRequest
from toolbox_operator.render.toolbox import RenderedToolbox, render_toolbox


@dataclass(frozen=True, slots=True)
class RenderedNamespace:
    contents: Contents
    toolboxes: Sequence[RenderedToolbox]
    unserved: Mapping[str, Readiness]
    """Why each object that no Toolbox has is not served, by id."""
    access_record: AccessRecord
    """For the next rendering's environment."""

    @property
    def logins(self) -> dict[str, LoginRequest]:
        """The managed logins to keep, by Source name."""
        return {each.login.source: each.login for each in self.contents.sources.values() if each.login}

    @property
    def disallowed_sources(self) -> set[str]:
        """The names of the Sources that ask for what an admin has not allowed."""
        entries = (each.entry for each in self.contents.sources.values())
        return {each.owner.name for each in entries if each.problem and each.problem.reason == NOT_ALLOWED}


def render_namespace(
    objects: Sequence[Object], environment: Environment, previous: RenderedNamespace | None = None
) -> RenderedNamespace:
    """`objects` are one namespace's, with its Secrets and ConfigMaps. `previous` only saves work."""
    contents = read_contents(objects, environment, previous.contents if previous else None)
    earlier = {each.name: each for each in previous.toolboxes} if previous else {}
    rules = NamespaceAccess(contents, environment.access_record)
    toolboxes = [
        render_toolbox(each, contents, rules, environment, earlier.get(each.name))
        for each in sorted(contents.of(TOOLBOX), key=lambda toolbox: toolbox.name)
        if not each.metadata.deletion_timestamp
    ]
    served = {id for toolbox in toolboxes for id in toolbox.entries}
    no_toolbox = None if toolboxes else _why_no_toolbox(objects, contents, environment)
    unserved = {
        id: _why_unserved(each, contents, no_toolbox)
        for id, each in contents.objects.items()
        if id not in served and each.kind != TOOLBOX.name
    }
    return RenderedNamespace(contents, toolboxes, unserved, rules.record)


def _why_no_toolbox(objects: Sequence[Object], contents: Contents, environment: Environment) -> Readiness:
    if environment.default_toolbox and wants_default_toolbox({e.kind for e in contents.objects.values()}):
        if forbids_default(objects):
            return Readiness(NOT_SELECTED, NO_DEFAULT_ADVICE)
        return Readiness(PENDING, "waiting for the default Toolbox")
    return Readiness(NOT_SELECTED, "the namespace has no Toolbox; create one to serve this")


def _why_unserved(target: Object, contents: Contents, no_toolbox: Readiness | None) -> Readiness:
    entry = (
        contents.sources[target.id].entry
        if target.id in contents.sources
        else contents.members.get(target.id)
    )
    if entry and entry.problem:
        return entry.problem
    if no_toolbox:
        return no_toolbox
    if target.kind == ACCESS_POLICY.name:
        message = "none of the Toolboxes in spec.toolboxes exists; correct the names"
        return Readiness(MISSING_REFERENCE, message, ("toolboxes",))
    return Readiness(NOT_SELECTED, "no Toolbox's selector matches its labels; label it, or widen a selector")


def render_standalone(objects: Sequence[Object], environment: Environment) -> RenderedNamespace:
    """With no Toolbox among the objects, all of them go into one named `default` that allows every type."""
    if objects and all(each.kind != TOOLBOX.name for each in objects):
        metadata = Metadata("default", objects[0].metadata.namespace)
        toolbox = Object(metadata, TOOLBOX.name, {"delegatedTypes": built_in_types()})
        objects = [*map(_for_any_toolbox, objects), toolbox]
    return render_namespace(objects, environment)


def _for_any_toolbox(target: Object) -> Object:
    """A policy for a Toolbox that is declared elsewhere must still be checked, and still restrict."""
    if "toolboxes" not in target.spec or target.kind != ACCESS_POLICY.name:
        return target
    return msgspec.structs.replace(target, spec=target.spec | {"toolboxes": ["default"]})
