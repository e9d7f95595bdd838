"""Tables as text for a model, a line each, within a number of tokens."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.lexer import quoted
from toolbox_mcp.sources.sql.schema import Table, TableColumn

MOST_TOKENS = 18_000

_DIGIT_GROUP = re.compile(rb"[0-9]{1,3}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_NAME = re.compile(r"(?:[a-z_]|[^\x00-\xa0\s])(?:[a-z0-9_]|[^\x00-\xa0\s])*")
_SHORT_TYPES = {
    "character varying": "varchar",
    "timestamp with time zone": "timestamptz",
    " without time zone": "",
}
_LONG_TYPE = re.compile("|".join(_SHORT_TYPES), re.IGNORECASE)
_MOST_COMMENT = 400
_MOST_LABELS = 100
_MOST_SCHEMAS = 8
_MOST_COPIES = 20
_NOTE_TOKENS = 200


def token_bound(text: bytes) -> int:
    """No text takes more tokens: one for each byte, but one for three digits."""
    return len(_DIGIT_GROUP.sub(b"0", text))


def _cost(text: str) -> int:
    return len(text.encode()) + 1


class SchemaText:
    def __init__(self, dialect: Dialect, reserved: Collection[str] | None) -> None:
        """Without the engine's reserved words, every name is quoted."""
        self._dialect, self._reserved = dialect, reserved

    def name(self, name: str) -> str:
        word = name if self._dialect.folds_case else name.lower()
        is_free = self._reserved is not None and word not in self._reserved
        if is_free and _NAME.fullmatch(word) and not (word[0] == "_" and self._dialect.charset_introducers):
            return name
        return self._dialect.quote(_one_line(name))

    def table_name(self, schema: str, name: str) -> str:
        return f"{self.name(schema)}.{self.name(name)}" if schema else self.name(name)

    def line(self, table: Table, room: int, asked: Collection[str] = ()) -> str | None:
        """If the table is too wide, the columns that hold one of the words `asked` come before the others."""
        columns = [self._column(table, column) for column in table.columns]
        head, keys, tail = self.table_name(table.schema, table.name), self._wide_keys(table), _facts(table)
        tail += self._copies(table)
        whole = f"{head} ({', '.join([*columns, *keys])}){tail}"
        if _cost(whole) <= room:
            return whole
        room -= _cost(head + tail) + 80
        kept = []
        names = [column.name.casefold() for column in table.columns]
        for at in sorted(range(len(columns)), key=lambda at: -sum(word in names[at] for word in asked)):
            if _cost(columns[at]) < room:
                room -= _cost(columns[at]) + 1
                kept.append(at)
        rest = f"... {len(columns) - len(kept)} more columns, found by adding their names to the query"
        return f"{head} ({', '.join([*(columns[at] for at in sorted(kept)), rest])}){tail}" if kept else None

    def matches(self, tables: Sequence[Table], room: int, asked: Collection[str]) -> str:
        lines = []
        room -= _NOTE_TOKENS
        for table in tables:
            # No table may crowd out all that follow it.
            share = room if table is tables[-1] else room * 2 // 3
            if (line := self.line(table, share, asked)) is None:
                break
            lines.append(line)
            room -= _cost(line)
        if left := len(tables) - len(lines):
            lines.append(f"-- Left out for lack of room: {left} more matches. Narrow the query.")
        return "\n".join(lines)

    def overview(self, tables: Sequence[Table], room: int) -> str:
        """`tables` come in order of importance. Every name that fits goes before any columns."""
        room -= _NOTE_TOKENS + min(room // 10, 600)
        lines: dict[tuple[str, str], str] = {}
        for table in tables:
            name = self.table_name(table.schema, table.name) + self._copies(table)
            if _cost(name) > room:
                break
            room -= _cost(name)
            lines[table.schema, table.name] = name
        bare = len(lines)
        for table in tables[: len(lines)]:
            name = lines[table.schema, table.name]
            if 4 * len(table.columns) > room:  # It cannot fit, so it is not worth writing out.
                continue
            line = self.line(table, 1 << 30) or name
            if (added := _cost(line) - _cost(name)) <= room:
                lines[table.schema, table.name], room, bare = line, room - added, bare - 1
        omitted = [f"the columns of {bare} tables"] if bare else []
        if rest := tables[len(lines) :]:
            omitted.append(f"{len(rest)} more tables{self._by_schema(rest)}")
        note = [f"-- Left out: {', and '.join(omitted)}. Pass a query to see them."] if omitted else []
        return "\n".join([*(lines[key] for key in sorted(lines)), *note])

    def _copies(self, table: Table) -> str:
        if not table.also_in:
            return ""
        more = f" and {len(rest)} more" if (rest := table.also_in[_MOST_COPIES:]) else ""
        return f" -- also in {self._names(table.also_in[:_MOST_COPIES])}{more}"

    def _by_schema(self, tables: Sequence[Table]) -> str:
        counts = Counter(table.schema for table in tables if table.schema)
        some = [
            f"{number} in {self.name(schema)[:60]}" for schema, number in counts.most_common(_MOST_SCHEMAS)
        ]
        return f" ({', '.join(some)}{', ...' if len(counts) > len(some) else ''})" if some else ""

    def _column(self, table: Table, column: TableColumn) -> str:
        kind = _one_line(_LONG_TYPE.sub(lambda found: _SHORT_TYPES[found[0].lower()], column.type))
        parts = [self.name(column.name), kind]
        if column.labels is not None:
            labels = [quoted(_one_line(label)) for label in column.labels[:_MOST_LABELS]]
            if len(column.labels) > len(labels):
                labels.append(f"... {len(column.labels) - len(labels)} more")
            parts[1] = f"{'' if kind == 'enum' else f'{kind} '}enum({','.join(labels)})"
        alone = (column.name,)
        parts.append("PK" if table.primary_key == alone else "UNIQUE" if alone in table.unique else "")
        parts += [
            f"-> {self.table_name(key.schema, key.table)}({self._names(key.references)})"
            for key in table.foreign_keys
            if key.columns == alone
        ]
        parts.append(f"/* {_comment(column.comment)} */" if column.comment else "")
        return " ".join(filter(None, parts))

    def _wide_keys(self, table: Table) -> list[str]:
        keys = [("PK", table.primary_key), *(("UNIQUE", each) for each in table.unique)]
        return [f"{kind}({self._names(members)})" for kind, members in keys if len(members) > 1] + [
            f"({self._names(key.columns)}) -> "
            f"{self.table_name(key.schema, key.table)}({self._names(key.references)})"
            for key in table.foreign_keys
            if len(key.columns) > 1
        ]

    def _names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.name, names))


def _facts(table: Table) -> str:
    rows = "" if table.rows is None else f" ~{int(float(f'{table.rows:.2g}'))} rows"
    kind = " view" if table.kind == "view" else ""
    return kind + rows + (f" -- {_comment(table.comment)}" if table.comment else "")


def _one_line(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _comment(text: str) -> str:
    text = " ".join(text.split()).replace("*/", "* /")
    return _one_line(text[:_MOST_COMMENT]) + ("..." if len(text) > _MOST_COMMENT else "")
