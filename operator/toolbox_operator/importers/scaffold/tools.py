"""The two tools for a table: one gets a row by its primary key, and one lists rows in pages."""

import json
import keyword
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from toolbox_mcp.facade.schema import Table, TableColumn
from toolbox_mcp.facade.sources import Dialect, sql_dialect
from toolbox_operator.importers.scaffold.columns import (
    DIGITS,
    HEX,
    OTHER,
    SPELLINGS,
    STORED_TIME,
    ValueType,
    looks_secret,
    value_type,
)
from toolbox_operator.importers.writing import slug, unused

_PAGE: dict[str, Any] = {"type": "integer", "description": "The most rows to return.", "default": 50}
_PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,49}")
_PATTERN_CHARACTER = re.compile(r"[\\.^$*+?()\[\]{}|]")


def identifier(name: str, fallback: str) -> str:
    """A name that models' APIs take, and that Python clients can make an argument of."""
    if not _PLAIN_NAME.fullmatch(name):
        name = slug(name, fallback)[:48].replace("-", "_")
    return f"n{name}" if name[0].isdigit() else f"{name}_" if keyword.iskeyword(name) else name


@dataclass(frozen=True, slots=True)
class _Field:
    column: TableColumn
    type: ValueType
    sql: str
    parameter: str


class _Bindings:
    """A statement's parameters, which must be asked for in the order of its text."""

    def __init__(self, dialect: Dialect, reserved: Sequence[str]) -> None:
        self.parameters: list[dict[str, Any]] = []
        self._placeholder = dialect.numbered_placeholder
        self._taken = set(reserved)

    def free_name(self, wanted: str) -> str:
        self._taken.add(name := unused(wanted, self._taken, "_"))
        return name

    def bind(self, parameter: dict[str, Any]) -> str:
        if parameter not in self.parameters:
            self.parameters.append(parameter)
        elif "{}" not in self._placeholder:
            name = parameter["name"]
            copy = {"name": self.free_name(f"{name}_again"), "type": parameter["type"]}
            self.parameters.append(
                copy | {"description": f"The same as {name}.", "required": False, "valueFromParam": name}
            )
        return self._placeholder.format(self.parameters.index(parameter) + 1)


class TableTools:
    """Their bodies lack only a name, a type and a source."""

    def __init__(self, table: Table, label: str, engine: str) -> None:
        self._table, self._label = table, label
        self._dialect, self._spelling = sql_dialect(engine), SPELLINGS[engine]
        self.secrets: list[str] = []
        self._fields: dict[str, _Field] = {}
        # A column whose own name will do never loses it to another.
        taken = {each.name for each in table.columns}
        for position, column in enumerate(table.columns, 1):
            type = value_type(column, self._spelling)
            if looks_secret(column, type):
                self.secrets.append(column.name)
                continue
            if (name := identifier(column.name, f"column_{position}")) != column.name:
                taken.add(name := unused(name, taken, "_"))
            self._fields[column.name] = _Field(column, type, self._dialect.quote(column.name), name)
        self._keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
        self._searchable = {*table.indexed, *self._keys}

    def by_verb(self) -> Iterator[tuple[str, dict[str, Any]]]:
        if key := self._shown(self._table.primary_key):
            yield "get", self._get(key)
        if self._fields:
            yield "list", self._list()

    def _get(self, key: Sequence[_Field]) -> dict[str, Any]:
        bindings = _Bindings(self._dialect, ())
        matches = [self._equals(each, bindings.bind(self._parameter(each))) for each in key]
        return self._tool(
            f"Get one row of {self._label} by its primary key.",
            [f"WHERE {' AND '.join(matches)}"],
            bindings,
            {"looks up a key": {each.parameter: each.type.sample for each in key}},
        )

    def _list(self) -> dict[str, Any]:
        fields = list(self._fields.values())
        bindings = _Bindings(self._dialect, [each.parameter for each in fields])
        key = self._unique_key()
        filters = [
            each
            for each in fields
            if each.column.name in self._searchable
            and (each.column.name,) != self._table.primary_key
            and (each.type != OTHER or not each.column.type)
        ]
        conditions, samples = [], {each.parameter: each.type.sample for each in filters}
        for each in filters:
            parameter = self._parameter(each)
            parameter["required"] = False
            if each.type.parameter == "string" and "allowedValues" not in parameter:
                # Models send "" for a filter that they do not want, and would take no rows for the answer.
                parameter["description"] += " Leave it out to match any; it cannot be empty."
                parameter["excludedValues"] = ["^$"]
            # In this order, since PostgreSQL takes a placeholder's type from its first use.
            match = self._equals(each, bindings.bind(parameter))
            conditions.append(f"({match} OR {bindings.bind(parameter)} IS NULL)")
        limit = {"name": bindings.free_name("limit"), **_PAGE, "minValue": 1, "maxValue": 1000}
        if key and all(each.type.resumable for each in key):
            cursor = [self._cursor(each, bindings) for each in key]
            conditions.append(self._after(key, cursor, bindings))
            if cursor[1:]:
                conditions.append(self._all_or_none(cursor, bindings))
            samples |= {place["name"]: each.type.sample for place, each in zip(cursor, key, strict=True)}
            page = f"LIMIT {bindings.bind(limit)}"
            onward = f"set {' and '.join(each['name'] for each in cursor)} from the last row"
        else:
            offset = {"name": bindings.free_name("offset"), "type": "integer"}
            skipped = offset | {"description": "How many rows to skip.", "default": 0, "minValue": 0}
            samples[offset["name"]] = 1
            page = f"LIMIT {bindings.bind(limit)} OFFSET {bindings.bind(skipped)}"
            # A source's limits may cut a page short, and adding its size would then skip rows.
            onward = f"add the number of rows returned to {offset['name']}"
        where = [f"{'  AND' if index else 'WHERE'} {each}" for index, each in enumerate(conditions)]
        return self._tool(
            f"List rows of {self._label}. For the next page, {onward}.",
            [*where, f"ORDER BY {', '.join(self._order(key))}", page],
            bindings,
            {"reads the first page": {limit["name"]: 1}, "takes every argument": samples},
        )

    def _shown(self, names: Sequence[str]) -> list[_Field]:
        """All of them, or none."""
        return [self._fields[name] for name in names] if self._fields.keys() >= set(names) else []

    def _unique_key(self) -> list[_Field]:
        table = self._table
        for key in map(self._shown, (table.primary_key, *table.unique)):
            # SQLite calls even its row id nullable. Any other of its primary keys can hold NULLs.
            names, types = tuple(each.column.name for each in key), [each.column.type for each in key]
            is_row_id = names == table.primary_key and types == ["integer"]
            if key and (is_row_id or not any(each.column.nullable for each in key)):
                return key
        return []

    def _order(self, key: Sequence[_Field]) -> list[str]:
        """Without a key, only rows that look the same may tie."""
        if key:
            return list(map(self._stored, key))
        fields = [*self._shown(self._table.primary_key), *self._fields.values()]
        natural = [self._stored(each) for each in fields if each.type != OTHER]
        ties = [self._spelling.as_bytes.format(self._stored(each)) for each in fields if not each.type.exact]
        return list(dict.fromkeys([*natural, *ties]))

    def _stored(self, field: _Field) -> str:
        """In ORDER BY, a bare name would mean the column of the result."""
        is_converted = self._selected(field) != field.sql
        return f"{self._dialect.quote(self._table.name)}.{field.sql}" if is_converted else field.sql

    def _selected(self, field: _Field) -> str:
        """What a caller may send back is shown as it must be sent."""
        name, sql = field.column.name, field.sql
        if field.type == HEX and name in self._searchable:  # SQLite cannot read base64.
            return f"iif({sql} IS NULL, NULL, hex({sql})) AS {sql}"
        if (field.type == DIGITS and name in self._searchable) or (
            field.type in (OTHER, STORED_TIME) and name in self._keys
        ):
            return f"{self._spelling.as_text.format(sql)} AS {sql}"
        return sql

    def _cursor(self, field: _Field, bindings: _Bindings) -> dict[str, Any]:
        return {
            "name": bindings.free_name(f"after_{field.parameter}"),
            "type": field.type.parameter,
            "description": f"The {field.column.name} of the last row of the page before.",
            "required": False,
        }

    def _after(self, key: Sequence[_Field], cursor: Sequence[dict[str, Any]], bindings: _Bindings) -> str:
        values = [self._value(each, bindings.bind(place)) for each, place in zip(key, cursor, strict=True)]
        left, right = ", ".join(each.sql for each in key), ", ".join(values)
        later = f"({left}) > ({right})" if key[1:] else f"{left} > {right}"
        return f"({later} OR {' AND '.join(f'{bindings.bind(place)} IS NULL' for place in cursor)})"

    def _all_or_none(self, cursor: Sequence[dict[str, Any]], bindings: _Bindings) -> str:
        """Part of a cursor would skip rows, or look like the end."""
        holds = " AND ".join(
            f"({bindings.bind(cursor[0])} IS NULL) = ({bindings.bind(place)} IS NULL)" for place in cursor[1:]
        )
        return self._spelling.assertion.format(holds=holds, message="set every after_ value or none")

    def _equals(self, field: _Field, placeholder: str) -> str:
        column = field.column
        if field.type == OTHER:
            return f"{self._spelling.as_text.format(field.sql)} = {placeholder}"
        # PostgreSQL has no equality for a domain over an enum.
        left = f"CAST({field.sql} AS {column.base})" if column.labels and column.base else field.sql
        return f"{left} = {self._value(field, placeholder)}"

    def _value(self, field: _Field, placeholder: str) -> str:
        # In double precision, 0.1 is not what a FLOAT column holds for it.
        if field.column.type.lower() == "float" and self._dialect.name != "sqlite":
            return f"CAST({placeholder} AS FLOAT)"
        form = self._spelling.arguments.get(field.type, "{value}")
        return form.format(value=placeholder, type=field.column.type)

    def _parameter(self, field: _Field) -> dict[str, Any]:
        column = field.column
        is_renamed = field.parameter != column.name
        words = [f"The {column.name}." if is_renamed or not column.comment else "", _sentence(column.comment)]
        words += [
            f"Refers to {key.table}.{key.references[key.columns.index(column.name)]}."
            for key in self._table.foreign_keys
            if column.name in key.columns
        ]
        rules = {}
        if column.labels and field.type != OTHER:
            allowed = [_PATTERN_CHARACTER.sub(r"\\\g<0>", label) for label in column.labels]
            rules["allowedValues"] = allowed
            if allowed != list(column.labels):  # Patterns are not published.
                words.append(f"One of {json.dumps(column.labels, ensure_ascii=False)}.")
        description = " ".join(filter(None, [*words, field.type.hint]))
        return {"name": field.parameter, "type": field.type.parameter, "description": description, **rules}

    def _tool(
        self, summary: str, clauses: Sequence[str], bindings: _Bindings, tests: dict[str, dict[str, Any]]
    ) -> dict[str, Any]:
        shown = map(self._selected, self._fields.values())
        table = self._dialect.quote(*filter(None, (self._table.schema, self._table.name)))
        statement = "\n".join([f"SELECT {', '.join(shown)}", f"FROM {table}", *clauses])
        return {
            "description": f"{summary} {_sentence(self._table.comment)}".rstrip(),
            "annotations": {"readOnlyHint": True},
            # A statement is a template, in which braces would begin an action.
            "statement": re.sub(r"\{\{+", r"{{`\g<0>`}}", statement),
            "parameters": bindings.parameters,
            "tests": [{"name": name, "arguments": arguments} for name, arguments in tests.items()],
        }


def _sentence(comment: str | None) -> str:
    text = " ".join((comment or "").split())
    return f"{text}." if text[-1:].isalnum() else text
