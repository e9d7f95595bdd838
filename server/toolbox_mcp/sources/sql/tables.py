"""The tables that SQL names, found in one pass over its tokens. For engines that lend us no parser.

It takes linear time and accepts any text, which a general parser does not, and callers choose the text.
A caller can hide a table from it, so it guards only what the server has printed, such as a view's definition.
"""

from msgspec import Struct, field

from toolbox_mcp.sources.sql.analysis import TableName, Tables
from toolbox_mcp.sources.sql.lexer import Tokens, unquoted

_WRITES = {"INSERT", "REPLACE", "UPDATE", "MERGE", "TRUNCATE"}
_DEFINITIONS = {"CREATE", "ALTER", "DROP", "RENAME"}
_READS_WHEN_FIRST = {"DESCRIBE", "DESC", "SUMMARIZE", "PIVOT", "UNPIVOT", "HANDLER"}
_RUNS_CODE = {"CALL", "EXECUTE", "PREPARE", "EXPORT", "IMPORT", "VACUUM"}
_BEGINS_QUERY = {"SELECT", "VALUES", "WITH", "FROM", "TABLE"}
_BEFORE_NAME = {
    "OR",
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
    *(*_WRITES, *_READS_WHEN_FIRST, *_RUNS_CODE, *"([{}])"),
    *("WITH", "FROM", "JOIN", "STRAIGHT_JOIN", "USING", "DELETE", "TABLE", "VIEW", "COPY", "IN"),
}
_NOTABLE_IN_LIST = {*_NOTABLE, *_ENDS_LIST, ","}
_OPENING, _CLOSING = set("([{"), set(")]}")


class _Level(Struct):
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


class _Scan(Struct):
    """Of one statement. Its tokens end with two empty ones, so that it can look ahead and behind."""

    _tokens: list[str]
    _words: list[str]
    _levels: list[_Level]
    _reads: set[TableName]
    _writes: set[TableName]
    _tables_after_in: bool
    _partial: bool = False
    _defined: dict[str, int] = field(default_factory=dict)
    _deleting: bool = False
    _deleted: set[TableName] | None = None
    """What a DELETE of several tables lists as its targets, which may be aliases."""
    _aliases: dict[str, TableName] = field(default_factory=dict)

    def run(self) -> bool:
        """Says whether there may be other tables."""
        words, level, notable = self._words, self._levels[-1], _NOTABLE
        wanted: set[TableName] | None = None
        taken, takes_any = -1, False
        for at, word in enumerate(words):
            if not (word in notable or takes_any) or at <= taken or not word:
                continue
            if word in _OPENING:
                self._levels.append(level := _Level(words[at - 1], wanted))
            elif word in _CLOSING:
                level, wanted = self._close(), None
            elif wanted is not None and word not in _BEGINS_QUERY:
                taken, wanted = self._name(at, wanted)
            elif words[at - 1] != ".":
                wanted = self._keyword(at, word, level)
            takes_any = wanted is not None or level.defining
            notable = _NOTABLE if level.listing is None else _NOTABLE_IN_LIST
        if self._deleted:
            self._note_deleted()
        return self._partial

    def _note_deleted(self) -> None:
        for target in self._deleted or ():
            table = target if target.schema else self._aliases.get(target.name, target)
            self._reads.discard(table)
            self._writes.add(table)

    def _is_deleting_from(self, level: _Level) -> bool:
        return self._deleted is not None and level.listing is self._deleted

    def _close(self) -> _Level:
        if len(self._levels) > 1:
            closed = self._levels.pop()
            for name in closed.names:
                self._defined[name] -= 1
            if closed.opener in ("AS", "MATERIALIZED"):
                self._define(self._levels[-1])
        return self._levels[-1]

    def _define(self, level: _Level) -> None:
        if name := level.next_name:
            level.names.append(name)
            level.next_name = ""
            self._defined[name] = self._defined.get(name, 0) + 1

    def _name(self, at: int, found: set[TableName]) -> tuple[int, set[TableName] | None]:
        """Takes the name that begins here. Returns where it ends, and `found` if it is still to come."""
        words = self._words
        if words[at] in _BEFORE_NAME or words[at - 1] == "OR":
            return at, found
        schemas, name = [], unquoted(self._tokens[at])
        while words[at + 1] == "." and words[at + 2] not in ("", "*"):
            at += 2
            schemas.append(name)
            name = unquoted(self._tokens[at])
        after, is_read = words[at + 1], found is self._reads
        if after == ":":  # DuckDB's alias before the name.
            return at + 1, found
        if is_read and after == "(":
            self._note_function(".".join([*schemas, name]).lower(), self._tokens[at + 2])
        elif schemas or not is_read or not (self._defined.get(name) or words[at] == "DUAL"):
            found.add(table := TableName(".".join(schemas), name))
            if self._deleted is not None and is_read and len(self._levels) == 1:
                self._aliases.setdefault(name, table)
                self._aliases[unquoted(self._tokens[at + 2 if after == "AS" else at + 1])] = table
        return at, None

    def _note_function(self, name: str, argument: str) -> None:
        if argument.startswith("'") and name.startswith(("read_", "query_table")):
            self._reads.add(TableName("", unquoted(argument)))
        elif name.startswith(("read_", "query", "parquet_")):
            self._partial = True

    def _keyword(self, at: int, word: str, level: _Level) -> set[TableName] | None:
        """Where the next name goes, if a table's name must follow."""
        words = self._words
        first, before, after = words[0], words[at - 1], words[at + 1]
        starts = before in ("", "(")
        if level.defining and before in ("WITH", "RECURSIVE", ",") and word != "RECURSIVE":
            level.next_name = unquoted(self._tokens[at])
            if level.recursive:
                self._define(level)
        elif word in _ENDS_LIST:
            if before not in ("FOR", "AS") and after not in (",", "JOIN"):
                level.defining, level.listing = False, None
        elif word == "FROM":
            compares = before == "DISTINCT" and words[at - 2] in ("IS", "NOT")
            shows = first == "SHOW" and len(self._levels) == 1
            if not (compares or shows or level.opener in _FROM_IS_AN_ARGUMENT):
                level.listing = self._reads
                if self._deleting and not self._deleted:
                    level.listing = self._deleted = set()
                level.defining = self._deleting = False
                return level.listing
        elif word == "," or (word in ("JOIN", "STRAIGHT_JOIN") and before != "FOR"):
            return self._reads if word == "JOIN" and level.listing is None else level.listing
        elif word == "WITH" and after != "ROLLUP" and (level.listing is None or starts):
            level.defining, level.recursive, level.listing = True, after == "RECURSIVE", None
        elif word == "USING" and after != "(" and (self._is_deleting_from(level) or first == "MERGE"):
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
            if first in _DEFINITIONS | {"TRUNCATE", "LOAD"} and before not in ("AS", "("):
                level.listing = self._writes if first == "DROP" else None
                return self._writes
            return self._reads if word == "TABLE" else None
        elif starts and word == "COPY" and after != "(":
            return self._reads if "TO" in self._words[at + 2 : at + 5] else self._writes
        elif starts and word in _READS_WHEN_FIRST:
            return self._reads
        elif starts and word in _RUNS_CODE:
            self._partial = True
        return None


def find_tables(tokens: Tokens, after_in: bool) -> Tables:
    """`after_in` is for a dialect in which `x IN name` reads a table."""
    reads: set[TableName] = set()
    writes: set[TableName] = set()
    partial = tokens.unclosed
    for span in filter(None, tokens.statements):
        texts, words = tokens.texts[span.start : span.stop], tokens.words[span.start : span.stop]
        partial |= _Scan([*texts, "", ""], [*words, "", ""], [_Level()], reads, writes, after_in).run()
    return Tables(frozenset(reads), frozenset(writes), partial)
