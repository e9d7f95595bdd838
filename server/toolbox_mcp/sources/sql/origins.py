"""Which of a statement's columns come from masked ones, followed through expressions, subqueries and views.

It goes by names and knows no scopes, which errs towards masking. What it cannot follow, it refuses.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.lexer import Syntax, tokenize, unquoted

_BEGINS_QUERY = {"SELECT", "WITH", "VALUES", "FROM", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE"}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT"}
_AFTER_QUERY = {*_SET_OPERATORS, "ORDER", "LIMIT", "OFFSET", "FETCH", "FOR"}
_OUTPUTS = {"SELECT", "RETURNING"}
_SOURCES = {"FROM", "JOIN", "INTO", "UPDATE", "TABLE"}
_FILTERS = {"WHERE", "ON", "GROUP", "HAVING", "ORDER", "LIMIT", "WINDOW", "QUALIFY"}
_CLAUSES = {*_OUTPUTS, *_SOURCES, *_FILTERS, "SET", "VALUES"}
_BEFORE_SOURCE = {"", ",", ".", "LATERAL", "USING"}
# The brackets after these choose rows, and give none of their values.
_CHOOSES_ROWS = {"EXISTS", "OVER", "FILTER"}
# These take columns that the statement need not name, or turn them into rows.
_RESHAPES = {"PIVOT", "UNPIVOT", "PIVOT_WIDER", "PIVOT_LONGER", "SUMMARIZE", "#"}
_PREFIXES = {"NOT", "BINARY", "DISTINCTROW", "HIGH_PRIORITY", "STRAIGHT_JOIN"}
_BEFORE_KEY = {"->", "->>", "["}
_NAME = re.compile(r"""[^\W\d]|["`]|\[.""")
_WORD = re.compile(r"\w+")


class _Node(NamedTuple):
    """A token, or a pair of brackets with what they hold."""

    word: str = ""
    name: str = ""
    """In lower case and without quotes. Empty if the token is no name."""
    inner: Sequence["_Node"] = ()

    @property
    def is_query(self) -> bool:
        return bool(self.inner) and (self.inner[0].word in _BEGINS_QUERY or _begins_in_brackets(self.inner))


_Nodes = Sequence[_Node]
_NOTHING = _Node()


class _Output(NamedTuple):
    name: str
    """`*` for all the columns of the sources. Empty if the engine makes one up."""
    masked: bool


class Definitions(NamedTuple):
    """What a statement may reach, by names in lower case."""

    columns: Mapping[str, Sequence[str]]
    """Those that the login can read of each table and view, in order."""
    views: Sequence[tuple[str, str]]
    routines: Sequence[tuple[str, str]]
    """Each with its text, which is empty for a routine whose text the login may not see."""


def names_in(sql: str, syntax: Syntax) -> set[str]:
    return {unquoted(text).casefold() for text in tokenize(sql, syntax).texts}


def masked_names(sql: str, masked: Collection[str], known: Definitions, syntax: Syntax) -> frozenset[str]:
    """`masked`, and every name that the statement may give to their values. Raises StatementError."""
    trace = _Trace(masked, known)
    script = _parse(sql, syntax)
    views = [(name, _query_of(_parse(text, syntax))) for name, text in known.views]
    try:
        before = None
        while before != (before := (len(trace.masked), len(trace.holders))):
            trace.note_routines()
            for name, query in views:
                trace.view(name, query, known.columns.get(name, ()))
            for statement in _split(script, {";"}):
                trace.statement(statement)
    except RecursionError:
        raise StatementError("it is nested too deeply") from None
    return frozenset(trace.masked)


class _Trace:
    def __init__(self, masked: Collection[str], known: Definitions) -> None:
        self.masked = set(masked)
        self.holders = {
            table for table, columns in known.columns.items() if self.masked.intersection(columns)
        }
        """The tables, subqueries and aliases whose rows hold a masked column."""
        self._columns = {column for columns in known.columns.values() for column in columns}
        self._tables = known.columns
        self._routines = known.routines
        self._masked_routines: set[str] = set()

    def note_routines(self) -> None:
        for name, text in self._routines:
            if not text or self.masked.intersection(_WORD.findall(text.casefold())):
                self._masked_routines.add(name)
                self.masked.add(name)

    def view(self, name: str, query: _Nodes, columns: Sequence[str]) -> None:
        """A view may list names of its own for its columns, which some engines leave out of its text."""
        outputs = self._query(query, needs_names=False)
        if not any(each.masked for each in outputs):
            return
        self.holders.add(name)
        names = {each.name for each in outputs}
        if len(outputs) == len(columns) and "*" not in names:
            self.masked.update(column for column, each in zip(columns, outputs, strict=True) if each.masked)
        else:
            # A column keeps its name only if the query, or a table beneath it, has that name.
            beneath = {column for table, each in self._tables.items() if table != name for column in each}
            self.masked.update(set(columns) - names - (beneath if "*" in names else set()))

    def statement(self, nodes: _Nodes) -> None:
        words = _words(nodes)
        if words and ("RETURNING" in words or words[0] not in ("INSERT", "REPLACE", "DELETE")):
            self._query(nodes)

    def _query(self, nodes: _Nodes, *, needs_names: bool = True) -> list[_Output]:
        first, *others = map(self._branch, _split(nodes, _SET_OPERATORS))
        every = [output for branch in (first, *others) for output in branch]
        if others and any(each.masked for each in every):
            if any(each.name == "*" for each in every) or ("BY", "NAME") in pairwise(_words(nodes)):
                raise StatementError("a UNION or its like does not list its columns; name each, in order")
            columns = zip(first, *others, strict=False)
            first = [_Output(column[0].name, any(each.masked for each in column)) for column in columns]
        for name, masked in first:
            if masked and needs_names and not name:
                raise StatementError("an expression over one has no name; give it one with AS")
            if masked and name not in ("", "*"):
                self.masked.add(name)
        return first

    def _branch(self, nodes: _Nodes) -> list[_Output]:
        nodes = nodes[1:] if nodes and nodes[0].word in ("ALL", "DISTINCT") else nodes
        if nodes and _begins_in_brackets(nodes):
            return self._query(nodes[0].inner, needs_names=False)
        clauses = _clauses(nodes)
        holds = False
        for keyword, clause in clauses:
            if keyword in ("", *_SOURCES):
                holds |= self._sources(clause, is_target=keyword == "INTO")
            elif keyword == "VALUES" and self._reveals(clause):
                raise StatementError("VALUES holds one; select it with a name")
            elif keyword == "SET":
                for target, *value in filter(None, _split(clause, {","})):
                    if self._reveals(value[1:]):
                        self.masked.update(filter(None, (each.name for each in (target, *target.inner))))
        if holds:
            _refuse_reshaping(nodes)
        lists = [
            [self._output(item, holds) for item in _split(_without_distinct(clause), {","}) if item]
            for keyword, clause in clauses
            if keyword in _OUTPUTS
        ]
        if any(output.masked for earlier in lists[:-1] for output in earlier):
            raise StatementError("it copies one, and returns the copy; leave out RETURNING")
        return lists[-1] if lists else [_Output("*", holds)]

    def _output(self, item: _Nodes, holds: bool) -> _Output:
        words = _words(item)
        star = words.index("*") if "*" in words else -1
        of_table = star > 1 and words[star - 1] == "." and _is_dotted(item[: star - 1])
        is_whole = not item[star + 1 :] or item[star + 1].word in ("EXCLUDE", "RENAME", "REPLACE", "LIKE")
        if star == 0 or (of_table and is_whole and item[star - 2].name not in self.masked - self.holders):
            for before, node in pairwise(item):
                if before.word in ("RENAME", "REPLACE") and self._reveals(node.inner or item):
                    raise StatementError(f"{before.word} moves one; list the columns")
            return _Output("*", holds)
        if _is_dotted(item):
            return _Output(item[-1].name, self._reveals(item))
        if words[-2:-1] == ["AS"]:
            return _Output(item[-1].name, self._reveals(item[:-2]))
        # Without AS, the last word is surely a name only after a column or a call.
        is_column = _is_dotted(item[:-1]) and words[0] not in _PREFIXES and not words[0].startswith("SQL_")
        is_call = words[-2:-1] == ["("] and _is_dotted(item[:-2])
        if (is_column or is_call) and words[-1] not in ("ISNULL", "NOTNULL") and item[-1].name:
            return _Output(item[-1].name, self._reveals(item[:-1]))
        return _Output("", self._reveals(item))

    def _reveals(self, nodes: _Nodes) -> bool:
        """Whether the value of an expression may come from a masked column."""
        padded = [_NOTHING, *nodes, _NOTHING, _NOTHING]
        for before, node, after, then in zip(padded, padded[1:], padded[2:], padded[3:], strict=False):
            if before.word in _CHOOSES_ROWS and node.inner:
                continue
            if node.is_query and before.word != "TRIM":
                found = any(output.masked for output in self._query(node.inner, needs_names=False))
            elif node.inner:
                # A row as JSON keeps its columns' names, which the mask finds.
                is_row = _words(node.inner)[1:] in ([], [".", "*"]) and node.inner[0].name not in self.masked
                keeps_names = is_row and "JSON" in before.word and node.inner[0].name in self.holders
                found = not keeps_names and self._reveals(node.inner)
            elif node.word.startswith("'"):
                is_key = before.word in _BEFORE_KEY or node.word.startswith(("'$", "'{"))
                is_path = is_key and ":" not in node.word
                found = is_path and bool(self.masked.intersection(_WORD.findall(node.word.casefold())))
            elif after.word == "." and node.name in self.holders:
                found = then.word == "*"
            else:
                is_row = node.name in self.holders and node.name not in self._columns and before.word != "."
                found = is_row or node.name in self.masked
            if found:
                return True
        return False

    def _sources(self, nodes: _Nodes, *, is_target: bool) -> bool:
        """Notes those of a FROM or WITH clause that hold a masked column, and says whether any does."""
        holds = False
        outputs: list[_Output] = []  # Of the source that the next name would be an alias for.
        padded = [_NOTHING, _NOTHING, *nodes, _NOTHING, _NOTHING, _NOTHING]
        for at, node in enumerate(nodes, 2):
            earlier, before, _, after, then = padded[at - 2 : at + 3]
            if node.word == ",":
                outputs = []
            elif node.is_query:
                defined, columns = _defined_before(padded[:at])
                alias = padded[at + 2 :] if after.word == "AS" else padded[at + 1 :]
                is_renamed = columns or (alias[0].name and alias[1].inner)
                outputs = self._query(node.inner, needs_names=not is_renamed)
                self._rename(outputs, columns)
                if any(each.masked for each in outputs):
                    self.holders.add(defined or "(")
                    holds = True
            elif not node.inner:
                if node.name in self._masked_routines and after.word == "(":
                    raise StatementError(f"{node.name}() may return one under any name; select from tables")
                if any(each.masked for each in outputs) and node.name and node.word != "AS":
                    self.holders.add(node.name)
                elif node.name in self.holders:
                    outputs, holds = [_Output("*", True)], True
            elif (
                is_target
                or before.word == "USING"
                or (after.word == "AS" and then.word in ("(", "NOT", "MATERIALIZED"))
            ):
                continue  # It lists columns to fill, to join by, or of the query that follows.
            elif before.word in _BEFORE_SOURCE:
                [joined] = self._branch(node.inner)[:1]
                outputs, holds = [joined], holds or joined.masked
            elif earlier.word not in _BEFORE_SOURCE:
                self._rename(outputs, node.inner)
            elif self._reveals(node.inner):
                raise StatementError(f"{before.name}() takes one in FROM; select it with a name")
        return holds

    def _rename(self, outputs: Sequence[_Output], columns: _Nodes) -> None:
        if columns and any(each.masked for each in outputs):
            if any(each.name == "*" for each in outputs):
                raise StatementError("a list of names renames all of a table's columns; select each with AS")
            names = [item[0].name for item in _split(columns, {","}) if item]
            if any(each.masked and not each.name for each in outputs[len(names) :]):
                raise StatementError("an expression over one has no name; give it one with AS")
            self.masked.update(name for name, each in zip(names, outputs, strict=False) if each.masked)


def _parse(sql: str, syntax: Syntax) -> _Nodes:
    levels: list[list[_Node]] = [[]]
    tokens = tokenize(sql, syntax)
    for text, word in zip(tokens.texts, tokens.words, strict=True):
        if word == "(":
            levels.append([])
            levels[-2].append(_Node("(", inner=levels[-1]))
        elif word == ")" and len(levels) > 1:
            levels.pop()
        else:
            levels[-1].append(_Node(word, unquoted(text).casefold() if _NAME.match(text) else ""))
    if any("/*!" in gap or "/*M!" in gap for gap in tokens.gaps):
        raise StatementError("it has a comment that the server may read as code")
    return levels[0]


def _query_of(view: _Nodes) -> _Nodes:
    """A definition is the query, or the statement that creates the view."""
    words = _words(view)
    return [node for node in view[words.index("AS") + 1 if words[0] == "CREATE" else 0 :] if node.word != ";"]


def _defined_before(nodes: _Nodes) -> tuple[str, _Nodes]:
    """The name and columns that a WITH clause gives to the query after these nodes, if it is one."""
    head = [node for node in nodes[-5:] if node.word not in ("NOT", "MATERIALIZED")]
    if len(head) < 3 or head[-1].word != "AS":
        return "", ()
    return (head[-3].name, head[-2].inner) if head[-2].inner else (head[-2].name, ())


def _clauses(nodes: _Nodes) -> list[tuple[str, list[_Node]]]:
    clauses: list[tuple[str, list[_Node]]] = [("", [])]
    words = ["", "", *_words(nodes), ""]
    for at, node in enumerate(nodes):
        earlier, before, word, after = words[at : at + 4]
        current = clauses[-1][0]
        is_part_of_expression = (
            (before in (".", "AS") and word not in ("SELECT", "FROM"))
            or (word == "FROM" and before == "DISTINCT" and earlier in ("IS", "NOT"))
            or (word in ("GROUP", "ORDER") and after != "BY")
            or (word == "ON" and before == "DISTINCT")
            or (word in ("SET", "VALUES", "WINDOW", "QUALIFY") and current in _OUTPUTS)
            or (word == "VALUES" and current == "SET")
        )
        if word in _CLAUSES and not is_part_of_expression:
            clauses.append((word, []))
        elif word == "," and current == "ON":
            clauses.append(("FROM", []))
        else:
            clauses[-1][1].append(node)
    return clauses


def _refuse_reshaping(nodes: _Nodes) -> None:
    for node, after in pairwise([*nodes, _NOTHING]):
        is_columns = node.word == "COLUMNS" and after.word == "("
        if is_columns or (node.word in _RESHAPES and after.word not in (">", ">>")):
            raise StatementError(f"{node.word} may take one without naming it; list the columns")
        if not node.is_query:
            _refuse_reshaping(node.inner)


def _begins_in_brackets(nodes: _Nodes) -> bool:
    """Whether it is a query in brackets, and not an expression or a join that begins with one."""
    return (len(nodes) == 1 or nodes[1].word in _AFTER_QUERY) and nodes[0].is_query


def _without_distinct(nodes: _Nodes) -> _Nodes:
    if _words(nodes[:2]) == ["DISTINCT", "ON"]:
        return nodes[3:]
    return nodes[1:] if _words(nodes[:1]) in (["DISTINCT"], ["ALL"]) else nodes


def _is_dotted(nodes: _Nodes) -> bool:
    return len(nodes) % 2 == 1 and all(each.name for each in nodes[::2]) and set(_words(nodes[1::2])) <= {"."}


def _words(nodes: Iterable[_Node]) -> list[str]:
    return [node.word for node in nodes]


def _split(nodes: _Nodes, separators: Collection[str]) -> Iterator[_Nodes]:
    ends = [at for at, node in enumerate(nodes) if node.word in separators]
    return (nodes[before + 1 : end] for before, end in pairwise([-1, *ends, len(nodes)]))
