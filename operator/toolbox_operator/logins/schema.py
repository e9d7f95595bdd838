"""A database's tables as each engine describes them, with links that say that one thing reveals another."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolbox_operator.render.managed import Access, QualifiedName, TableName


@dataclass(slots=True)
class Relation:
    is_view: bool = False
    is_remote: bool = False
    """Its rows are kept elsewhere, perhaps in a table with an excluded column."""
    doubt: str = ""
    """Why nobody can tell what it reveals."""
    columns: dict[str, str] = field(default_factory=dict)
    """The identity of each column, which a rename does not change."""
    constraints: list[set[str]] = field(default_factory=list)
    """Columns that are checked together, so that the error from writing one tells of the others."""
    is_journal: bool = False
    # The rest is for row filters.
    oid: int = 0
    is_partitioned: bool = False
    parents: list[TableName] = field(default_factory=list)
    runs_as_reader: bool = False
    reads_catalog: str = ""
    """Set for a view that does, as a reason to withhold it."""


INTERNAL_TABLE = "is an internal table, which may hold a copy of any other"


def is_internal_schema(name: str, access: Access) -> bool:
    """By custom such a name begins with an underscore. One that the Source names is the user's own."""
    return name.startswith("_") and name not in access.named_schemas


class Link(NamedTuple):
    origin: QualifiedName
    target: QualifiedName
    relation: str
    """Completes "the target ... the origin"."""


class ForeignKey(NamedTuple):
    table: TableName
    columns: tuple[str, ...]
    target: TableName
    references: tuple[str, ...]
    on_delete: Literal["", "cascade", "null", "default"]
    on_update: Literal["", "cascade", "null", "default"]


@dataclass(slots=True)
class Schema:
    tables: dict[TableName, Relation] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    reads: dict[TableName, set[TableName]] = field(default_factory=dict)
    """What each view or materialized view names."""
    foreign_keys: list[ForeignKey] = field(default_factory=list)

    def lineage(self, name: TableName) -> list[TableName]:
        """The table, and then those that it is a partition or child of."""
        return [name, *(each for parent in self.tables[name].parents for each in self.lineage(parent))]

    def link_view(self, view: TableName, table: TableName, columns: Iterable[str], relation: str) -> None:
        self.links += [
            Link(QualifiedName(*table, name), QualifiedName(*view), relation) for name in (*columns, "")
        ]


def follow_links(hidden: dict[QualifiedName, str], links: Iterable[Link]) -> None:
    leaving = defaultdict(list)
    for link in links:
        leaving[link.origin].append(link)
    waiting = deque(sorted(hidden))
    while waiting:
        for origin, target, relation in sorted(leaving[waiting.popleft()]):
            if target not in hidden:
                hidden[target] = f"{relation} {origin}"
                waiting.append(target)
