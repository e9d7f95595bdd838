"""The tables that SQL names, found in one pass over its tokens. For engines that lend us no parser.

It takes linear time and accepts any text, which a general parser does not, and callers choose the text.
A caller can hide a table from it, so it guards only what the server has printed, such as a view's definition.
"""

from dataclasses import dataclass, field

from toolbox_mcp.sources.sql.analysis import TableName, Tables
from toolbox_mcp.sources.sql.lexer import Tokens, unquoted

_WRITES = {"INSERT", "REPLACE", "UPDATE", "MERGE", "TRUNCATE"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "RENAME"}
_READS_WHEN_FIRST = {"DESCRIBE", "DESC", "SUMMARIZE", "PIVOT", "UNPIVOT", "HANDLER"}
_RUNS_CODE = {"CALL", "EXECUTE", "PREPARE", "EXPORT", "IMPORT", "VACUUM"}
_BEGINS_QUERY = {"SELECT", "VALUES", "WITH", "FROM", "TABLE"}
_BEFORE_NAME = {
    "INTO",
    "IGNORE",
    "QUICK",
    "LOW_PRIORITY",
    "HIGH_PRIORITY",
    "DELAYED",
    "LATERAL",
    "IF",
    "NOT",
    "EXISTS",
}
_ENDS_LIST = {
    *("WHERE", "GROUP", "ORDER", "HAVING", "LIMIT", "WINDOW", "QUALIFY", "UNION", "EXCEPT", "INTERSECT"),
    *("SELECT", "SET", "VALUES", "RETURNING", "INTO", "DUPLICATE", "CONFLICT", "WHEN"),
}
_FROM_IS_AN_ARGUMENT = {"EXTRACT", "TRIM", "SUBSTRING", "SUBSTR", "MID", "OVERLAY"}
# As in FOR UPDATE, ON DELETE CASCADE, and INSERT OR REPLACE.
_NO_STATEMENT_AFTER = {"FOR", "KEY", "DO", "ON", "THEN", "OR", "BEFORE", "AFTER", "OF"}
# Most tokens are none of these, and are passed over unless a name is due.
_NOTABLE = {
    *(*_WRITES, *_READS_WHEN_FIRST, *_RUNS_CODE, *_ENDS_LIST, *"([{}]),;"),
    *("WITH", "FROM", "JOIN", "STRAIGHT_JOIN", "USING", "DELETE", "TABLE", "VIEW", "COPY", "IN"),
}


@dataclass(slots=True)
class _Level:
    """One pair of brackets."""

    opener: str = ""
    """The token before them."""
    listing: set[TableName] | None = None
    """Where the name after a comma or JOIN goes."""
    defining: bool = False
    """Within a WITH clause."""
    recursive: bool = False
    next_name: str = ""
    names: list[str] = field(default_factory=list)


class _Scan:
    def __init__(self, tokens: Tokens, tables_after_in: bool) -> None:
        self._tables_after_in = tables_after_in
        self._reads: set[TableName] = set()
        self._writes: set[TableName] = set()
        self._partial = tokens.unclosed
        self._tokens = [*tokens.texts, "", ""]
        self._words = [*tokens.words, "", ""]
        self._restart(0)

    def _restart(self, at: int) -> None:
        self._levels = [_Level()]
        self._defined: dict[str, int] = {}
        self._first = self._words[at]
        self._deleting = False
        self._deleted: set[TableName] | None = None
        """What a DELETE of several tables lists as its targets, which may be aliases."""
        self._aliases: dict[str, TableName] = {}
        self._wanted: set[TableName] | None = None

    def run(self) -> Tables:
        taken = -1
        for at, word in enumerate(self._words):
            matters = word in _NOTABLE or self._wanted is not None or self._levels[-1].defining
            if not (matters and word and at > taken):
                continue
            if word == ";":
                self._note_deleted()
                self._restart(at + 1)
            elif word in ("(", "[", "{"):
                self._levels.append(_Level(self._words[at - 1], self._wanted))
            elif word in (")", "]", "}"):
                self._close()
            elif self._wanted is not None and word not in _BEGINS_QUERY:
                taken = self._name(at, self._wanted)
            elif self._words[at - 1] != ".":
                self._wanted = self._keyword(at, word, self._levels[-1])
        self._note_deleted()
        return Tables(frozenset(self._reads), frozenset(self._writes), self._partial)

    def _note_deleted(self) -> None:
        for target in self._deleted or ():
            table = target if target.schema else self._aliases.get(target.name, target)
            self._reads.discard(table)
            self._writes.add(table)

    def _is_deleting_from(self, level: _Level) -> bool:
        return self._deleted is not None and level.listing is self._deleted

    def _close(self) -> None:
        self._wanted = None
        if len(self._levels) > 1:
            closed = self._levels.pop()
            for name in closed.names:
                self._defined[name] -= 1
            if closed.opener in ("AS", "MATERIALIZED"):
                self._define(self._levels[-1])

    def _define(self, level: _Level) -> None:
        if name := level.next_name:
            level.names.append(name)
            level.next_name = ""
            self._defined[name] = self._defined.get(name, 0) + 1

    def _name(self, at: int, found: set[TableName]) -> int:
        """Takes the name that begins here, and returns where it ends."""
        words = self._words
        if words[at] in _BEFORE_NAME or "OR" in (words[at], words[at - 1]):
            return at
        parts = [unquoted(self._tokens[at])]
        while words[at + 1] == "." and words[at + 2] not in ("", "*"):
            at += 2
            parts.append(unquoted(self._tokens[at]))
        name, self._wanted = ".".join(parts), None
        if found is self._reads and words[at + 1] == "(":
            if words[at + 2].startswith("'") and name.lower().startswith(("read_", "query_table")):
                found.add(TableName("", unquoted(self._tokens[at + 2])))
            elif name.lower().startswith(("read_", "query", "parquet_")):
                self._partial = True
        elif words[at + 1] == ":":  # DuckDB's alias before the name.
            self._wanted = found
            return at + 1
        elif (
            found is not self._reads or len(parts) > 1 or not (self._defined.get(name) or words[at] == "DUAL")
        ):
            found.add(table := TableName(".".join(parts[:-1]), parts[-1]))
            if self._deleted is not None and found is self._reads and len(self._levels) == 1:
                alias = at + 2 if words[at + 1] == "AS" else at + 1
                self._aliases.setdefault(table.name, table)
                self._aliases[unquoted(self._tokens[alias])] = table
        return at

    def _keyword(self, at: int, word: str, level: _Level) -> set[TableName] | None:
        """Where the next name goes, if a table's name must follow."""
        before, after = self._words[at - 1], self._words[at + 1]
        starts = before in ("", ";", "(")
        if level.defining and before in ("WITH", "RECURSIVE", ",") and word != "RECURSIVE":
            level.next_name = unquoted(self._tokens[at])
            if level.recursive:
                self._define(level)
        elif word == "WITH" and after != "ROLLUP" and (level.listing is None or starts):
            level.defining, level.recursive, level.listing = True, after == "RECURSIVE", None
        elif word == "FROM":
            compares = before == "DISTINCT" and self._words[at - 2] in ("IS", "NOT")
            shows = self._first == "SHOW" and len(self._levels) == 1
            if not (compares or shows or level.opener in _FROM_IS_AN_ARGUMENT):
                level.listing = self._reads
                if self._deleting and not self._deleted:
                    level.listing = self._deleted = set()
                level.defining = self._deleting = False
                return level.listing
        elif word == "," or (word in ("JOIN", "STRAIGHT_JOIN") and before != "FOR"):
            return self._reads if word == "JOIN" and level.listing is None else level.listing
        elif word == "USING" and after != "(" and (self._is_deleting_from(level) or self._first == "MERGE"):
            level.listing = self._reads
            return self._reads
        elif word == "DELETE" and before not in _NO_STATEMENT_AFTER:
            self._note_deleted()
            level.defining, self._deleting, self._deleted = False, True, set()
            level.listing = self._deleted
            return self._deleted
        elif word == "IN" and after != "(" and self._tables_after_in:
            return self._reads
        elif word in _WRITES and before not in _NO_STATEMENT_AFTER and after != "(":
            if starts or before in (")", "BEGIN", "ANALYZE"):
                level.defining, level.listing = False, self._writes if word == "UPDATE" else None
                return None if after == "TABLE" else self._writes
        elif word in ("TABLE", "VIEW") and not self._deleting:
            if self._first in _DEFINITIONS | {"TRUNCATE", "LOAD"} and before not in ("AS", "("):
                level.listing = self._writes if self._first == "DROP" else None
                return self._writes
            return self._reads if word == "TABLE" else None
        elif starts and word == "COPY" and after != "(":
            return self._reads if "TO" in self._words[at + 2 : at + 5] else self._writes
        elif starts and word in _READS_WHEN_FIRST:
            return self._reads
        elif starts and word in _RUNS_CODE:
            self._partial = True
        elif word in _ENDS_LIST and before not in ("FOR", "AS") and after not in (",", "JOIN"):
            level.defining, level.listing = False, None
        return None


def find_tables(tokens: Tokens, *, after_in: bool = False) -> Tables:
    """`after_in` is for a dialect in which `x IN name` reads a table."""
    return _Scan(tokens, after_in).run()
