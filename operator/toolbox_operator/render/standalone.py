"""Renders objects that come from files, where no operator has added a Toolbox."""

from collections.abc import Sequence

import msgspec

from toolbox_mcp.sources.delegated.names import SOURCE_TYPES
from toolbox_mcp.sources.registry import NATIVE_SOURCES
from toolbox_operator.api.kinds import TOOLBOX
from toolbox_operator.api.objects import Metadata, Object
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import RenderedNamespace, render_namespace


def render_standalone(
    objects: Sequence[Object], environment: Environment, previous: RenderedNamespace | None = None
) -> RenderedNamespace:
    """With no Toolbox among the objects, all of them go into one named `default` that allows every type."""
    if objects and all(each.kind != TOOLBOX.name for each in objects):
        metadata = Metadata("default", objects[0].metadata.namespace)
        toolbox = Object(metadata, TOOLBOX.name, {"delegatedTypes": sorted({*SOURCE_TYPES, *NATIVE_SOURCES})})
        objects = [*map(_for_any_toolbox, objects), toolbox]
    return render_namespace(objects, environment, previous)


def _for_any_toolbox(target: Object) -> Object:
    """A policy for a Toolbox that is declared elsewhere must still be checked, and still restrict."""
    if "toolboxes" not in target.spec or target.kind != "AccessPolicy":
        return target
    return msgspec.structs.replace(target, spec=target.spec | {"toolboxes": ["default"]})
