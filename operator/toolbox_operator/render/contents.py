"""A namespace's objects as entries, before any Toolbox has chosen among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolbox_operator.api.kinds import OWN_KINDS, SOURCE, Kind
from toolbox_operator.api.objects import Object
from toolbox_operator.render.entries import Entry
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.members import MEMBER_KINDS, is_current, render_member
from toolbox_operator.render.secrets import Vault, is_login_record
from toolbox_operator.render.served_names import ServedNames
from toolbox_operator.render.sources import RenderedSource, render_source

_OWN_KIND_NAMES = {kind.name for kind in OWN_KINDS}


@dataclass(frozen=True, slots=True)
class Contents:
    objects: Mapping[str, Object]
    """By id, oldest first."""
    vault: Vault
    names: ServedNames
    sources: Mapping[str, RenderedSource]
    members: Mapping[str, Entry]

    def of(self, kind: Kind) -> list[Object]:
        return [each for each in self.objects.values() if each.kind == kind.name]


def read_contents(objects: Sequence[Object], environment: Environment, previous: Contents | None) -> Contents:
    own = sorted((each for each in objects if each.kind in _OWN_KIND_NAMES), key=_seniority)
    vault, names = Vault(objects, environment.stand_ins), ServedNames.of(own)
    records = {each.name: each for each in objects if is_login_record(each)}
    reusable = previous.members if previous and previous.names.used_by_tools == names.used_by_tools else {}

    def member(target: Object) -> Entry:
        earlier = reusable.get(target.id)
        return earlier if earlier and is_current(earlier, target) else render_member(target, names, vault)

    return Contents(
        objects={each.id: each for each in own},
        vault=vault,
        names=names,
        sources={
            e.id: render_source(e, vault, records, environment.cluster_id)
            for e in own
            if e.kind == SOURCE.name
        },
        members={each.id: member(each) for each in own if each.kind in MEMBER_KINDS},
    )


def _seniority(target: Object) -> tuple[str, bool]:
    """Creation times are whole seconds. Within one, an object that is already served keeps its name."""
    return target.metadata.creation_timestamp, not target.status.get("servedBy")
