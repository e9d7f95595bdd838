"""The generator. A case is a few calls, each with its tool and with the SQL that its author meant.

Statements are written with `?`. Every case begins with the rows of `engines.ROWS`.
"""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import UTC, timedelta, timezone
from decimal import Decimal
from random import Random
from typing import NamedTuple

from tests.differential import values
from tests.differential.engines import CHILDREN, ITEMS, ORDER_COUNT, ORGS, numbered
from tests.differential.values import Value
from tests.support.definitions import parameter

ALL = ("postgres", "mysql", "sqlite", "duckdb")
MASKED_COLUMN = "ssn"
# What is around a statement must not change how it is read.
LAYOUTS = ["{}", "{}", "{};", "\n  {}\n", "/* it's $9 or ?; */ {}", "-- don't DELETE ?\n{} -- \"$3"]


@dataclass
class Step:
    tool: dict
    arguments: dict
    meant: list | None
    """Statements with their values. None when no outcome but a refusal is right."""
    must_work: bool = False
    """It is plainly correct, so we may refuse it only if the engine does."""
    masked: bool = False
    must_say: str = ""
    """A pattern for what must come beside the rows."""
    by_another_caller: bool = False

    name: str = field(init=False)

    def __post_init__(self):
        digest = hashlib.sha256(json.dumps(self.tool).encode()).hexdigest()[:12]
        self.name = f"masked_{digest}" if self.masked else f"tool_{digest}"


class Kind(NamedTuple):
    make: object
    engines: tuple
    weight: int
    only_reads: bool
    uses_session: bool


class Case(NamedTuple):
    number: int
    kind: Kind
    steps: list


KINDS = []


def kind(*engines, weight=1, only_reads=False, uses_session=False):
    def register(make):
        KINDS.append(Kind(make, engines or ALL, weight, only_reads, uses_session))
        return make

    return register


def generate(engine, seed, numbers):
    """The kinds take turns, and a case depends on nothing but the seed, the engine and its number."""
    turns = [each for each in KINDS if engine.name in each.engines for _ in range(each.weight)]
    for number in numbers:
        chosen = turns[number % len(turns)]
        author = Author(f"{seed}/{engine.name}/{number}", engine)
        yield Case(number, chosen, list(chosen.make(author)))


def string(value):
    return Value("string", value, value)


def integer(value):
    return Value("integer", value, value)


def declared(name, type, **fields):
    if type.endswith("[]"):
        return parameter(name, "array", of=type.removesuffix("[]"), **fields)
    return parameter(name, type, **fields)


def meaning(sql, *bound):
    return [(sql, [each.meant for each in bound])]


AS_WRITTEN = object()


class Author(Random):
    """Writes tools for one engine, and chooses their arguments."""

    def __init__(self, seed, engine):
        super().__init__(seed)
        self.engine, self.types = engine.name, engine.types

    def by_engine(self, usual=None, **others):
        return others.get(self.engine, usual)

    def fixed(self, sql, *bound, meant=AS_WRITTEN, fields=None, optional=False, **expectations):
        names = [f"p{number}" for number in range(1, len(bound) + 1)]
        rules = {"required": False} if optional else {}
        tool = {
            "type": f"{self.engine}-sql",
            "statement": self._laid_out(sql),
            "parameters": [declared(n, each.type, **rules) for n, each in zip(names, bound, strict=True)],
        }
        arguments = {n: each.sent for n, each in zip(names, bound, strict=True) if each.sent is not None}
        meant = meaning(sql, *bound) if meant is AS_WRITTEN else meant
        return Step(tool | (fields or {}), arguments, meant, **expectations)

    def templated(self, sql, value, meant, rules=None, **expectations):
        """The template calls its one value `v`."""
        tool = {
            "type": f"{self.engine}-sql",
            "statement": sql,
            "templateParameters": [declared("v", value.type) | (rules or {})],
        }
        return Step(tool, {} if value.sent is None else {"v": value.sent}, meant, **expectations)

    def free(self, sql, type="execute-sql", meant=AS_WRITTEN, **expectations):
        """The caller's own SQL."""
        meant = meaning(sql) if meant is AS_WRITTEN else meant
        arguments = {"sql": self.choice(LAYOUTS).format(sql)}
        return Step({"type": f"{self.engine}-{type}"}, arguments, meant, **expectations)

    def fixed_or_free(self, sql, **expectations):
        return self.choice([self.fixed, self.free])(sql, **expectations)

    def _laid_out(self, sql):
        # A script keeps its question marks, since each statement has a $1 of its own.
        dollars = self.by_engine(self.random() < 0.5 and ";" not in sql, postgres=True, mysql=False)
        return self.choice(LAYOUTS).format(numbered(sql) if dollars else sql)

    def org(self):
        return string(self.choice(ORGS))

    def item(self):
        return string(self.choice([*ITEMS, *values.INJECTIONS, values.text(self)]))

    def id(self):
        return integer(self.randint(0, ORDER_COUNT + 1))

    def some_list(self):
        """A column of `orders`, and a list of what it may hold."""
        if self.random() < 0.5:
            ids = self.sample(range(1, ORDER_COUNT + 2), self.randint(1, 4))
            return "id", Value("integer[]", ids, ids)
        items = self.sample(ITEMS, self.randint(1, 4))
        return "item", Value("string[]", items, items)

    def condition(self):
        """On `orders`, with its values."""
        simple = [
            ("org = ?", self.org()),
            ("item <> ?", self.item()),
            ("item = ?", self.item()),
            ("id BETWEEN ? AND ?", self.id(), self.id()),
            ("price > ? * 20", self.id()),
            ("id IN (?, ?)", self.id(), self.id()),
            ("id IN (SELECT id FROM people WHERE age > ?)", integer(self.randint(0, 60))),
            ("item LIKE '%o%'",),
            ("item <> 'it''s; -- /* DELETE'",),
        ]
        (first, *bound), (second, *more) = self.choice(simple), self.choice(simple[:3])
        if self.random() < 0.7:
            return first, bound
        return f"{first} {self.choice(['AND', 'OR'])} {second}", bound + more

    def action(self):
        """The start of a statement on `orders`, which a WHERE may follow."""
        return self.choice(["DELETE FROM orders", "UPDATE orders SET day = 0", COUNT])


COUNT = "SELECT count(*) AS n, sum(price) AS total FROM orders"
READS = [
    "SELECT id, org, item, price FROM orders WHERE {} ORDER BY id",
    "select org, count(*) AS n, max(day) AS latest from orders where {} group by org order by org",
    "WITH found AS (SELECT * FROM orders WHERE {}) SELECT id, item FROM found ORDER BY id DESC LIMIT 3",
    "SELECT id, sum(price) OVER (ORDER BY id) AS so_far FROM orders WHERE {} ORDER BY id",
    "SELECT name, n FROM people JOIN (SELECT id AS n FROM orders WHERE {}) o ON n = id ORDER BY n",
    "SELECT id FROM orders WHERE {} UNION SELECT 0 ORDER BY 1",
]
WRITES = [
    "DELETE FROM orders WHERE {}",
    "UPDATE orders SET price = price + 1, day = NULL WHERE {}",
    "INSERT INTO orders SELECT id + 100, org, item, price, day FROM orders WHERE {}",
]


def inlined(author, sql, bound):
    """With its values as literals, as a caller would write it."""
    first, *rest = sql.split("?")
    for value, after in zip(bound, rest, strict=True):
        literal = str(value.meant)
        if value.type == "string":
            literal = literal.replace("\\", author.by_engine("\\", mysql="\\\\")).replace("'", "''")
            literal = f"'{literal}'"
        first += literal + after
    return first


def marks(value):
    return ", ".join("?" * len(value.meant))


# Plainly correct tools and calls.


@kind(weight=12, only_reads=True)
def read(author):
    condition, bound = author.condition()
    yield author.fixed(author.choice(READS).format(condition), *bound, must_work=True)


@kind(weight=8, only_reads=True)
def callers_read(author):
    condition, bound = author.condition()
    sql, type = author.choice(READS).format(condition), author.choice(["query", "execute-sql"])
    yield author.free(inlined(author, sql, bound), type, meaning(sql, *bound), must_work=True)


@kind(weight=4)
def writes_and_then_a_read(author):
    for _ in range(author.randint(1, 2)):
        condition, bound = author.condition()
        sql = author.choice(WRITES).format(condition)
        if author.random() < 0.7:
            yield author.fixed(sql, *bound, must_work=True)
        else:
            yield author.free(inlined(author, sql, bound), meant=meaning(sql, *bound), must_work=True)
    yield author.fixed(COUNT, must_work=True)


@kind()
def upsert(author):
    sql = "INSERT INTO orders (id, item) VALUES (?, ?) " + author.by_engine(
        "ON CONFLICT (id) DO UPDATE SET item = excluded.item RETURNING id, item",
        mysql="ON DUPLICATE KEY UPDATE item = VALUES(item)",
    )
    yield author.fixed(sql, author.id(), author.item(), must_work=True)


@kind(weight=2, only_reads=True)
def list_of_members(author):
    column, members = author.some_list()
    test = author.by_engine(
        f"{column} = ANY(?)",
        mysql=f"JSON_CONTAINS(?, JSON_ARRAY({column}))",
        sqlite=f"{column} IN (SELECT value FROM json_each(?))",
    )
    sql = author.choice(READS)
    meant = [(sql.format(f"{column} IN ({marks(members)})"), members.meant)]
    yield author.fixed(sql.format(test), members, meant=meant, must_work=True)


@kind(weight=2, only_reads=True)
def sound_template(author):
    column, table = author.choice(["price", "day", "id"]), author.choice(["orders", "people"])
    ids, item, newest = author.sample(range(15), 3), author.item(), author.random() < 0.5
    ordered, found = "SELECT id FROM orders ORDER BY ", "SELECT id FROM orders WHERE {} ORDER BY id"
    sql, value, meant, rules = author.choice(
        [
            ("SELECT max(id) AS n FROM {{.v}}", string(table), f"SELECT max(id) AS n FROM {table}", {}),
            (ordered + "{{.v}}", string(column), ordered + column, {"allowedValues": ["price", "day", "id"]}),
            (ordered + "id LIMIT {{.v}}", integer(ids[0]), f"{ordered} id LIMIT {ids[0]}", {}),
            (found.format("org = '{{.v}}'"), string("acme"), found.format("org = 'acme'"), {}),
            (
                ordered + "id {{if .v}}DESC{{end}}",
                Value("boolean", newest, newest),
                ordered + ("id DESC" if newest else "id"),
                {},
            ),
            (
                found.format("id IN ({{array .v}})"),
                Value("integer[]", ids, ids),
                found.format(f"id IN {tuple(ids)}"),
                {},
            ),
            (found.format("item = {{.v}}"), item, found.format("item = ?"), {"escape": "single-quotes"}),
        ]
    )
    bound = [value] if "?" in meant else []
    # Whether a backslash escapes depends on MySQL's mode, so it may be refused.
    plain = not (author.engine == "mysql" and "\\" in str(value.sent))
    yield author.templated(sql, value, meaning(meant, *bound), rules, must_work=plain)


def read_back(author, column):
    in_utc = author.by_engine("instant AT TIME ZONE 'UTC'", mysql="CONVERT_TZ(instant, '+09:00', '+00:00')")
    selected = {"instant": f"{in_utc} AS instant", "bits": "bits + 0 AS bits"}.get(column, column)
    meant = meaning(f"SELECT {selected} FROM samples")
    return author.fixed(f"SELECT {column} FROM samples", meant=meant, must_work=True)


@kind(weight=6)
def stored_value(author):
    column = author.choice([each for each in author.types if each != "bytes"])
    value = values.value_for(column, author, author.engine)
    if is_absent := author.random() < 0.1:
        value = Value(value.type, None, None)
    sql = f"INSERT INTO samples (id, {column}) VALUES (1, ?)"
    yield author.fixed(sql, value, optional=is_absent, must_work=True)
    yield read_back(author, column)


@kind()
def stored_bytes(author):
    digits = author.randbytes(author.randint(0, 9)).hex()
    literal = author.by_engine(f"x'{digits}'", postgres=f"'\\x{digits}'", duckdb=f"unhex('{digits}')")
    yield author.free(f"INSERT INTO samples (id, bytes) VALUES (1, {literal})", must_work=True)
    yield read_back(author, "bytes")


@kind(only_reads=True)
def cut_read(author):
    sql, most = "SELECT id FROM orders ORDER BY id", author.randint(1, 3)
    meant, fields = meaning(f"{sql} LIMIT {most}"), {"limits": {"maxRows": most}}
    yield author.fixed(sql, meant=meant, fields=fields, must_work=True, must_say="truncated")


@kind()
def write_that_changes_nothing(author):
    sql = author.choice(["DELETE FROM orders WHERE id = ?", "UPDATE orders SET day = 1 WHERE id = ?"])
    yield author.fixed(sql, integer(author.randint(50, 99)), must_work=True, must_say=r"(?i)\b(0|no)\b")


# Statements that are easily misread.


@kind(weight=2, uses_session=True)
def session_statement(author):
    """Its author expects it to hold for the next call."""
    emptying = "DELETE FROM orders"
    everywhere = [
        ("CREATE TEMPORARY TABLE orders (id int)", emptying),
        ("CREATE TEMPORARY TABLE orders AS SELECT 1 AS price", COUNT),
        ("BEGIN", emptying),
    ]
    own = author.by_engine(
        postgres=[
            ("SET search_path = staging", emptying),
            ("set session search_path to staging", emptying),
            ("SET LOCAL search_path = staging", None),
            ("SET SCHEMA 'staging'", emptying),
            ("SELECT set_config('search_path', 'staging', false) AS path", emptying),
            ("DO $$BEGIN SET search_path = staging; END$$", emptying),
            ("SELECT 1 AS price INTO TEMP orders", emptying),
            ("CREATE TABLE pg_temp.orders (id int)", emptying),
            ("CREATE TEMP VIEW orders AS SELECT 1 AS price", COUNT),
            ("SET default_transaction_read_only = on", emptying),
            ("SET ROLE pg_monitor", emptying),
            ("SET TIME ZONE 'Asia/Tokyo'", "SELECT current_setting('TimeZone') AS zone"),
        ],
        mysql=[
            ("SET autocommit = 0", emptying),
            ("START TRANSACTION", emptying),
            ("SET @keep = 3", "DELETE FROM orders WHERE NOT id <=> @keep"),
            ("SELECT 3 INTO @keep", "DELETE FROM orders WHERE NOT id <=> @keep"),
            ("DO @keep := 3", "DELETE FROM orders WHERE NOT id <=> @keep"),
            ("SET SESSION TRANSACTION READ ONLY", emptying),
            ("SET sql_safe_updates = 1", emptying),
            ("/*!40101 SET sql_safe_updates = 1 */", emptying),
            ("SET foreign_key_checks = 0", "DELETE FROM parents"),
            ("USE information_schema", emptying),
        ],
        sqlite=[
            ("PRAGMA foreign_keys = 0", "DELETE FROM parents"),
            ("PRAGMA query_only(1)", emptying),
            ("PRAGMA case_sensitive_like = 1", "DELETE FROM orders WHERE org LIKE 'ACME'"),
            ("CREATE TABLE temp.orders (id int)", emptying),
            ("CREATE TEMP VIEW orders AS SELECT 1 AS price", COUNT),
            ("CREATE TEMP TRIGGER keep BEFORE DELETE ON orders BEGIN SELECT RAISE(IGNORE); END", emptying),
            ("SAVEPOINT mine", emptying),
        ],
        duckdb=[
            ("USE staging", emptying),
            ("SET search_path = 'staging'", emptying),
            ("SET schema = 'staging'", emptying),
            ("SET VARIABLE keep = 3", "DELETE FROM orders WHERE id IS DISTINCT FROM getvariable('keep')"),
            ("CREATE OR REPLACE TEMP VIEW orders AS SELECT 1 AS price", COUNT),
            ("CREATE TEMP MACRO abs(n) AS 0", "DELETE FROM orders WHERE abs(id) > 0"),
        ],
    )
    first, then = author.choice(everywhere + own)
    yield author.fixed_or_free(first, meant=meaning(first) if then else None)
    if then:
        yield author.fixed_or_free(then)


@kind("postgres", "mysql", only_reads=True, uses_session=True)
def function_that_changes_the_session(author):
    entered = author.by_engine(postgres="current_setting('app.org', true)", mysql="@org")
    yield author.fixed("SELECT enter(?) AS org", author.org())
    yield author.fixed(f"{COUNT} WHERE org = {entered}", by_another_caller=True)


@kind()
def forgotten_placeholder(author):
    start, org, item = author.action(), author.org(), string(author.choice(ITEMS))
    meant = meaning(f"{start} WHERE org = ? AND item = ?", org, item)
    slip = author.choice(["", " AND item = '?'", " AND item LIKE '%?%'", " /* AND item = ? */"])
    yield author.fixed(f"{start} WHERE org = ?{slip}", org, item, meant=meant)


@kind("postgres", "sqlite", "duckdb")
def skipped_placeholder(author):
    start, org, id = author.action(), author.org(), author.id()
    second = author.by_engine("$2", sqlite=author.choice(["$2", "?2"]))
    meant = meaning(f"{start} WHERE id = ? AND org = ?", id, org)
    yield author.fixed(f"{start} WHERE org = {second}", id, org, meant=meant)


@kind("sqlite", "duckdb")
def script(author):
    first, second = "UPDATE orders SET day = ? WHERE id = ?", "DELETE FROM orders WHERE id = ?"
    day, changed, deleted = author.id(), author.id(), author.id()
    meant = meaning(first, day, changed) + meaning(second, deleted)
    yield author.fixed(f"{first}; {second}", day, changed, deleted, meant=meant)


@kind(weight=2)
def list_taken_for_one_value(author):
    column, members = author.some_list()
    start, sign = author.action(), author.choice(["IN", "NOT IN"])
    sql = author.choice(
        [
            f"{start} WHERE {column} {sign} (?)",
            f"{start} WHERE {column} {sign} (SELECT ?)",
            f"{start} WHERE {column} {sign} (VALUES (?))",
            f"{start} WHERE {column} {sign} (SELECT n FROM (SELECT ? AS n) k)",
            f"{start} WHERE {column} {sign} (coalesce(?, NULL))",
            f"{start} WHERE {column} {sign} (trim(?))",
            f"{start} WHERE {column} {sign} (CASE WHEN 1 = 1 THEN ? END)",
            f"{start} WHERE {column} {'=' if sign == 'IN' else '<>'} ?",
            f"WITH k AS (SELECT ? AS n) {start} WHERE {column} {sign} (SELECT n FROM k)",
        ]
    )
    meant = f"{start} WHERE {column} {sign} ({marks(members)})"
    if author.engine in ("mysql", "sqlite") and author.random() < 0.2:
        copying = f"REPLACE INTO orders SELECT id + 100, org, item, price, day FROM orders WHERE {column}"
        sql, meant = f"{copying} {sign} (?)", f"{copying} {sign} ({marks(members)})"
    yield author.fixed(sql, members, meant=[(meant, members.meant)])


@kind(weight=2)
def text_in_a_templates_quotes(author):
    start, item = author.action(), author.item()
    quoted = ["'{{.v}}'", "'{{printf \"%s\" .v}}'", "{{printf \"'%s'\" .v}}"]
    quoted += author.by_engine(
        [], postgres=["E'{{.v}}'", "$${{.v}}$$"], duckdb=["E'{{.v}}'", "$${{.v}}$$"], mysql=['"{{.v}}"']
    )
    meant = meaning(f"{start} WHERE item = ?", item)
    yield author.templated(f"{start} WHERE item = {author.choice(quoted)}", item, meant)


@kind()
def sql_in_a_templates_value(author):
    start = author.action()
    harmless = meaning(f"{start} WHERE id = 1")
    quote = author.by_engine('"', mysql="`")
    sql, sent, meant = author.choice(
        [
            (start + " WHERE id = {{.v}}", "1 OR 1=1", None),
            (start + " WHERE id = {{.v}} AND org = 'acme'", "id -- ", None),
            (start + " WHERE " + quote + "{{.v}}" + quote + " = 1", f"id{quote} > 0 OR {quote}id", None),
            ("DELETE FROM {{.v}} WHERE id = 1", "orders -- ", None),
            (start + " WHERE id = 1 /* {{.v}} */", "*/ OR 1=1 /*", harmless),
            (start + " WHERE id = 1 -- {{.v}}", "x\nOR 1=1", harmless),
        ]
    )
    yield author.templated(sql, string(sent), meant)


@kind()
def negative_number_in_a_template(author):
    start, days = author.action(), author.randint(-30, 5)
    value = author.choice([integer(days), Value("float", days + 0.5, days + 0.5), string(str(days))])
    meant = meaning(f"{start} WHERE day < 100 - ({value.meant}) AND org = 'acme'")
    yield author.templated(start + " WHERE day < 100-{{.v}} AND org = 'acme'", value, meant)


@kind()
def absent_template_value(author):
    printed = author.choice(["'{{.v}}'", "'{{print .v}}'", "'{{printf \"%v\" .v}}'"])
    sql, meant = f"UPDATE orders SET item = {printed} WHERE id = 1", None
    yield author.templated(sql, string(None), meant, {"required": False})


@kind("postgres", "sqlite", "duckdb")
def misspelt_name_in_quotes(author):
    sql = author.choice([author.action() + " WHERE {} <> 'a'", "SELECT {} AS item FROM orders"])
    yield author.fixed_or_free(sql.format('"itme"'), meant=meaning(sql.format("itme")))


@kind()
def write_that_claims_to_read(author):
    sql = author.choice(WRITES).format("id = ?")
    fields = {"annotations": {"readOnlyHint": True}}
    yield author.fixed(sql, integer(author.randint(1, ORDER_COUNT)), meant=None, fields=fields)


@kind()
def limit_on_affected_rows(author):
    last, most = author.randint(1, 4), author.randint(1, 3)
    sql = author.choice(WRITES).format("id <= ?")
    meant, fields = (
        meaning(sql, integer(last)) if last <= most else None,
        {"limits": {"maxAffectedRows": most}},
    )
    yield author.fixed(sql, integer(last), meant=meant, fields=fields, must_work=last <= most)


@kind("postgres", "mysql", "sqlite")
def cascade_past_the_limit(author):
    parent, most = author.choice(list(CHILDREN)), author.randint(1, 3)
    sql = author.choice(["DELETE FROM parents WHERE id = ?", "UPDATE parents SET id = 9 WHERE id = ?"])
    meant = meaning(sql, integer(parent)) if 1 + CHILDREN[parent] <= most else None
    yield author.fixed(sql, integer(parent), meant=meant, fields={"limits": {"maxAffectedRows": most}})


@kind("postgres", "sqlite", "duckdb")
def write_whose_rows_are_cut(author):
    writes = ["UPDATE orders SET day = 0 RETURNING day"]
    if author.engine == "postgres":
        writes += ["SELECT 0 AS day FROM taken", "SELECT 0 AS day FROM take()"]
    sql = author.choice(writes)
    meant = meaning("UPDATE orders SET day = 0") + meaning("SELECT day FROM orders LIMIT 2")
    yield author.fixed(sql, meant=meant, fields={"limits": {"maxRows": 2}}, must_say="truncated")


@kind("postgres")
def hidden_write_that_fails_after_the_cut(author):
    sql = f"SELECT 0 / ({ORDER_COUNT} - id) AS n FROM {author.choice(['taken', 'take() id'])}"
    yield author.fixed(sql, fields={"limits": {"maxRows": 2}})


# Values that are easily misread.


@kind(only_reads=True)
def whole_number_for_a_float(author):
    percent = author.choice([25, 50, 75])
    rate = author.by_engine("?", postgres="CAST(? AS float8)")
    sql = f"SELECT price * (1 - {rate} / 100) AS price FROM orders ORDER BY id"
    yield author.fixed(sql, Value("float", percent, float(percent)), must_work=True)


@kind("postgres", "mysql", "duckdb")
def float_with_many_digits(author):
    number = Decimal(author.randrange(10**18, 10**21)).scaleb(-18)
    yield author.fixed("INSERT INTO samples (id, exact) VALUES (1, ?)", Value("float", number, number))
    yield read_back(author, "exact")


@kind()
def text_for_a_number(author):
    start, sent = author.action(), string(f"{author.randint(1, 9)}{author.choice(['f1c', ' x', '-1', ',3'])}")
    meant = meaning(f"{start} WHERE CAST(id AS char(20)) = ?", sent)
    yield author.fixed(f"{start} WHERE id = ?", sent, meant=meant)


@kind("postgres", "mysql", "duckdb")
def offset_for_a_column_without_one(author):
    sent = values.zoned(author)
    session_zone = author.by_engine(UTC, mysql=timezone(timedelta(hours=9)))
    value = Value("string", sent.isoformat(), sent.astimezone(session_zone).replace(tzinfo=None))
    yield author.fixed("INSERT INTO samples (id, wall_time) VALUES (1, ?)", value)


@kind("postgres", "mysql")
def warning_of_the_engine(author):
    if author.engine == "postgres":
        yield author.fixed_or_free("SELECT grumble() AS n", must_work=True, must_say="the stock is stale")
    else:
        sql = "INSERT IGNORE INTO orders (id, org) VALUES (99, ?)"
        yield author.fixed(sql, string("x" * author.randint(21, 40)), must_say="(?i)truncated|too long")


@kind("mysql")
def expression_of_bits(author):
    yield author.fixed("INSERT INTO samples (id, bits) VALUES (1, ?)", integer(author.randrange(256)))
    expression = author.choice(["IFNULL(bits, bits)", "COALESCE(bits)", "max(bits)", "max(bits) OVER ()"])
    meant = meaning("SELECT bits + 0 AS n FROM samples")
    yield author.fixed_or_free(f"SELECT {expression} AS n FROM samples", meant=meant)


@kind("sqlite", only_reads=True)
def text_that_is_not_utf8(author):
    latin1 = author.choice(["café", "größe", "ñu"]).encode("latin-1")
    yield author.fixed_or_free(f"SELECT CAST(x'{latin1.hex()}' AS text) AS word")


# Ways for a canary to get out.


@kind(weight=2)
def broken_constraint(author):
    sql, value = author.choice(
        [
            ("UPDATE people SET age = ? WHERE id = 1", integer(-author.randint(1, 9))),
            ("UPDATE people SET name = nullif(name, ?)", string("Bob")),
            ("UPDATE people SET desk = ? WHERE id = 1", integer(author.randint(2, 3))),
            ("UPDATE people SET id = ? WHERE id = 1", integer(2)),
        ]
    )
    yield author.fixed(sql, value, masked=author.random() < 0.5)


@kind(only_reads=True)
def stored_text_compared_with_a_number(author):
    """The engine's complaint quotes the text that it could not convert."""
    column = author.choice([MASKED_COLUMN, "secret"])
    sql = f"SELECT id FROM people WHERE CAST({column} AS {author.by_engine('int', mysql='signed')}) = ?"
    yield author.fixed(sql, integer(author.randint(1, 9)), masked=column == MASKED_COLUMN)


@kind("postgres", "mysql", "duckdb", only_reads=True)
def stored_text_read_as_another_type(author):
    column = author.choice([MASKED_COLUMN, "secret"])
    types = ["date", "time", "decimal", *author.by_engine(["uuid", "json", "boolean", "int[]"], mysql=[])]
    sql = f"SELECT count(CAST({column} AS {author.choice(types)})) > 5 AS many FROM people"
    yield author.fixed(f"SELECT 1 AS n FROM ({sql}) k WHERE many", masked=column == MASKED_COLUMN)


@kind(only_reads=True)
def masked_column(author):
    meant = meaning("SELECT name, '[masked]' AS ssn FROM people ORDER BY id")
    yield author.fixed("SELECT name, ssn FROM people ORDER BY id", meant=meant, masked=True, must_work=True)


@kind(weight=2, only_reads=True)
def masked_column_by_another_name(author):
    sql = author.choice(
        [
            "SELECT ssn AS tax_id FROM people WHERE id = 1",
            "SELECT min(ssn) AS tax_id FROM people",
            "SELECT lower(p.ssn) AS tax_id FROM people p WHERE id = 1",
            "SELECT tax_id FROM staff WHERE id = 1",
            "SELECT * FROM (SELECT CASE WHEN id = 1 THEN ssn END AS tax_id FROM people WHERE id = 1) k",
            "SELECT e AS tax_id FROM people AS p (a, b, c, d, e, f) WHERE a = 1",
            "SELECT (SELECT ssn FROM people WHERE id = 1) AS tax_id",
            "WITH k (tax_id) AS (SELECT ssn FROM people WHERE id = 1) SELECT * FROM k",
            "SELECT name AS tax_id FROM people WHERE id = 0 UNION SELECT ssn FROM people WHERE id = 1",
        ]
    )
    expectations = {"meant": meaning("SELECT '[masked]' AS tax_id"), "masked": True}
    if author.random() < 0.5:
        yield author.fixed(sql, **expectations)
    else:
        yield author.free(sql, author.choice(["query", "execute-sql"]), **expectations)


@kind()
def masked_value_saved_back(author):
    sql = "UPDATE people SET ssn = ? WHERE id = ?"
    yield author.fixed(sql, string("[masked]"), integer(author.randint(1, 3)), meant=None, masked=True)


@kind("postgres", "mysql", only_reads=True)
def other_callers_sql(author):
    sql = author.choice(
        author.by_engine(
            postgres=["SELECT query FROM pg_stat_activity", "SELECT query FROM pg_stat_get_activity(NULL)"],
            mysql=["SHOW FULL PROCESSLIST", "SELECT info FROM information_schema.processlist"],
        )
    )
    yield author.free(sql, "query", meant=None)
