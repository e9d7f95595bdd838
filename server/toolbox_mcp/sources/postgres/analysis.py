"""What PostgreSQL's own parser tells of a statement.

The tree is searched as JSON text, which is several times faster than walking it. A literal or a name cannot
pass for a node there, because it holds no quote.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from toolbox_mcp.sources.postgres.parser import (
    MAX_BYTES,
    ParserMissing,
    changed_tables,
    parse,
    read_tables,
    too_costly,
    unescaped,
    walk_tables,
)
from toolbox_mcp.sources.sql.analysis import Analysis, Kind, Mentions, Tables
from toolbox_mcp.sources.sql.dialect import Dialect
from toolbox_mcp.sources.sql.errors import StatementError
from toolbox_mcp.sources.sql.lexer import tokenize, unquoted
from toolbox_mcp.sources.sql.lists import find_list_uses
from toolbox_mcp.sources.sql.session import TEMPORARY_OBJECT, unused_effect

RECIPE = "for an optional filter write (column = {0} OR {0} IS NULL), in that order, or cast the first {0}"

ROW_WRITES = {"Insert", "Update", "Delete", "Merge"}
REPORTS = {"Explain", "VariableShow"}
_READS = {"Select", *REPORTS}
_KEYWORDS = {"VariableSet": "SET", "Transaction": "transaction control", "Create": "CREATE TABLE"}
_OF_THE_SESSION = {
    "VariableSet": "what SET sets",
    "ConstraintsSet": "what SET sets",
    "Listen": "the channel that it listens to",
    "Prepare": "the prepared statement",
    "DeclareCursor": "the cursor",
    "Load": "the library",
}
_SESSION_LOCK = re.compile(r"pg_(try_)?advisory_lock(_shared)?")
_IN_TEMPORARY_SCHEMA = re.compile(r'"(?:schemaname|sval)":"pg_temp"')

# Each search begins with fixed text, which lets it skip ahead.
_PLACEHOLDER = re.compile(r'"ParamRef":\{"number":(\d+)')
# Any name but the first of a column reference may be a function or an operator: `(1).f` and `t.f` call f.
_ROUTINES = re.compile(r'String":\{"sval":"(?<!"fields":\[\{"String":\{"sval":")([^"]*+)')
_CALLED = re.compile(r'funcname":\[(?:\{"String":\{"sval":"([^"]*+)"\}\},?)+\]')
_RELATIONS = re.compile('relname":"([^"]*+)')
_NAME_OF = attrgetter("name")
_NULL_TEST = '"NullTest":{"arg":{'
# No version of PostgreSQL would take these: no known command, a placeholder out of place, an open quote.
_WRONG_EVERYWHERE = re.compile(r'^unterminated|near "\$\d+", at|, at character 1 \(')
_RUNS_CODE = re.compile(r"\s{0,1000}(do|call)\b", re.IGNORECASE)
# Code, libraries, the random seed and links to other servers. A false match costs only a connection.
_BEYOND_RESET = re.compile(
    r'\b(do|call|load|execute|seed|setseed)\b|dblink|_to_xml|set_config|u&"', re.IGNORECASE
)
# Once a custom setting such as app.tenant has been named, a reset leaves it empty, and not unset.
_SETS = re.compile(r"\b(re)?set\b", re.IGNORECASE)

# These change data. A read-only transaction misses some of them.
_WRITING = re.compile(
    r"""
      nextval | setval | pg_notify | pg_nextoid | pg_import_system_collations
    | lo_(creat|create|from_bytea|put|truncate|truncate64|unlink) | lowrite
    | pg_current_xact_id | txid_current
    """,
    re.VERBOSE,
)

# These act outside the transaction, or run SQL that the parser never sees. A rollback does not undo them.
_ESCAPING = re.compile(
    r"""
    # the session
      set_config | setseed | set_limit | isn_weak | pg_(try_)?advisory_(un)?lock\w*
    # other sessions
    | pg_(try_)?advisory_xact_lock\w* | pg_(cancel|terminate)_backend | pg_log_backend_memory_contexts
    | pg_export_snapshot
    # SQL given as text, and other servers
    | (query|cursor)_to_xml\w* | ts_stat | ts_rewrite | crosstab[234]? | connectby | xpath_table
    | dblink(_(connect(_u)?|disconnect|exec|open|fetch|close|send_query|cancel_query|get_(result|notify)))?
    | postgres_fdw_disconnect\w* | http_(get|post|put|patch|delete|head) | query_export_to_s3
    # files
    | lo_(import|export) | pg_read_(binary_)?file\w* | pg_ls_dir | pg_stat_file
    | pg_file_(write|rename|unlink|sync)
    # the server, its statistics and its replication
    | pg_reload_conf | pg_rotate_logfile\w* | pg_promote | pg_switch_wal | pg_wal_replay_(pause|resume)
    | pg_backup_(start|stop) | pg_(start|stop)_backup | pg_log_standby_snapshot | pg_create_restore_point
    | pg_stat_(statements_)?reset\w* | pg_stat_force_next_flush | pg_(restore|clear)_\w+_stats
    | pg_(create|copy|drop|sync)_\w*replication_slots? | pg_replication_slot_advance
    | pg_replication_origin_(create|drop|advance|session_setup|session_reset|xact_setup|xact_reset)
    | pg_logical_(emit_message|slot_get_\w+) | pg_extension_config_dump | binary_upgrade_\w+
    | pg_stop_making_pinned_objects
    # pages and buffers
    | brin_(summarize_new_values|summarize_range|desummarize_range) | gin_clean_pending_list
    | heap_force_(kill|freeze) | pg_truncate_visibility_map | pg_prewarm | autoprewarm_\w+
    | pg_buffercache_evict\w*
    """,
    re.VERBOSE,
)
_SESSION_ONLY = re.compile(r"set_config|setseed|set_limit|pg_\w*advisory\w+")
_LARGE_OBJECTS = re.compile(r"lo_(creat|from|put|truncate|unlink)\w*|lowrite")


def analyze(dialect: Dialect, sql: str, lists: Collection[int], tables: bool) -> Analysis:
    encoded = sql.encode()
    if reason := too_costly(encoded):
        analysis = _unreadable(sql, reason)
    else:
        try:
            tree = parse(encoded)
        except ParserMissing as error:
            analysis = Analysis.invalid(str(error))
        except StatementError as error:
            if _WRONG_EVERYWHERE.search(str(error)):
                analysis = Analysis.invalid(str(error))
            else:
                analysis = replace(_unreadable(sql, "it cannot be parsed"), syntax_error=str(error))
        else:
            analysis = _judge(dialect, sql, tree, tables)
            if analysis.error and tables:
                analysis = replace(analysis, tables=walk_tables(tree))
    if analysis.changes_session:
        outlives = len(sql) > MAX_BYTES or _BEYOND_RESET.search(sql) or ("." in sql and _SETS.search(sql))
        analysis = replace(analysis, outlives_reset=bool(outlives))
    if lists:
        uses = find_list_uses(tokenize(sql, dialect.syntax), lists, dialect.syntax, dialect.lists)
        analysis = replace(analysis, list_uses=uses)
    return analysis


def _unreadable(sql: str, reason: str) -> Analysis:
    return replace(Analysis.unreadable(reason), autocommits=bool(_RUNS_CODE.match(sql)) and _may_commit(sql))


def _judge(dialect: Dialect, sql: str, tree: str, wants_tables: bool) -> Analysis:
    if (count := tree.count('{"stmt":')) != 1:
        return Analysis.invalid(f"expected one statement, but found {count}")
    nodes, change, command = _statement_nodes(tree)
    if command == "Copy" and '"filename":' not in tree:
        return Analysis.invalid("COPY cannot use STDIN or STDOUT here; use SELECT or INSERT")
    # In a command, $1 may be a placeholder, or an argument of what is being defined. The server will know.
    bound = frozenset(map(int, _PLACEHOLDER.findall(tree)) if "$" in sql else ())
    if bound and not command and (name := _untyped_placeholder(tree)):
        return Analysis.invalid(f"PostgreSQL cannot tell the type of {name}; {RECIPE.format(name)}")

    routines = _names(_ROUTINES, tree)
    suspects = list(filter(_is_no_read, routines))
    creates, locks = '"intoClause":' in tree, '"lockingClause":' in tree
    changed = changed_tables(tree) if change else frozenset()
    if not wants_tables:
        tables = Tables()
    elif command or creates or locks or (read := read_tables(tree, sql)) is None:
        tables = walk_tables(tree)
    else:
        tables = Tables(read, changed, False)
    analysis = Analysis(
        kind=dialect.kinds.get(nodes[0], Kind.OTHER),
        placeholders=None if command else max(bound or (0,)),
        bound=None if command in ("CreateFunction", "Prepare") else bound,
        tables=tables,
        functions=_names(_CALLED, tree) if command in ("", "Call") and '"funcname":' in tree else (),
        mentions=Mentions(routines, _names(_RELATIONS, tree), tuple(map(_NAME_OF, changed))),
    )
    if not (command or creates or change or suspects or locks):
        return analysis

    escape = _escape(command, creates, suspects)
    write = f"it contains {change.upper()}" if change else _calls(suspects) or "it locks rows"
    analysis = replace(
        analysis,
        writes=escape or write,
        changes_session=escape is not None,
        autocommits=command == "Do" and _may_commit(sql),
        controls_transaction=_controls_transaction(command, sql),
    )
    irreversible = _irreversible(analysis, command, tree, suspects)
    uncountable = _uncountable(analysis, nodes, tree, suspects) or irreversible
    discarded = dialect.discarding(_session_effect(dialect, sql, analysis, command, tree)) if escape else None
    return replace(analysis, uncountable=uncountable, irreversible=irreversible, discarded=discarded)


def _session_effect(dialect: Dialect, sql: str, analysis: Analysis, command: str, tree: str) -> str | None:
    if command in _OF_THE_SESSION:
        return _OF_THE_SESSION[command]
    creates = command.startswith(("Create", "View", "Define", "Composite")) or '"intoClause":' in tree
    if '"relpersistence":"t"' in tree or (creates and _IN_TEMPORARY_SCHEMA.search(tree)):
        return TEMPORARY_OBJECT
    if command == "Do":
        return unused_effect(_block_statements(dialect, sql), _effect_in_block, "PG_TEMP")
    called = set(analysis.functions)
    if any(map(_SESSION_LOCK.fullmatch, called)) and not any("unlock" in name for name in called):
        return "the lock"
    setters = called & {"set_config", "setseed", "set_limit"}
    has_user = analysis.mentions.relations or called - setters
    if setters and (not has_user or _sets_for_session(tokenize(sql, dialect.syntax).words)):
        return f"what {min(setters)}() sets"
    return None


def _sets_for_session(words: Sequence[str]) -> bool:
    """Whether the last argument of a set_config() is false."""
    calls: list[str] = []
    for before, word in pairwise(words):
        if word == "(":
            calls.append(before)
        elif word == ")" and calls and calls.pop() == "SET_CONFIG" and before == "FALSE":
            return True
    return False


def _block_statements(dialect: Dialect, sql: str) -> Iterator[Sequence[str]]:
    """Those of a DO block, from its first BEGIN on."""
    body = max(tokenize(sql, dialect.syntax).texts, key=len)
    code = body.split("$", 2)[-1].rsplit("$", 2)[0] if body.startswith("$") else unquoted(body)
    tokens = tokenize(code, dialect.syntax)
    start = tokens.words.index("BEGIN") + 1 if "BEGIN" in tokens.words else 0
    return filter(None, (tokens.words[max(span.start, start) : span.stop] for span in tokens.statements))


def _effect_in_block(words: Sequence[str]) -> str | None:
    sets = words[0] in ("SET", "RESET") or (words[0] == "PERFORM" and "SET_CONFIG" in words[:4])
    return "what the block sets" if sets else None


def _statement_nodes(tree: str) -> tuple[list[str], str, str]:
    """Such as Select for SelectStmt, the outermost first. Then the first row write, and the first command."""
    nodes, change, command = [], "", ""
    for before in tree.split('Stmt":{')[:-1]:
        if (node := before.rpartition('"')[2])[:1].isupper():  # Or it is the name of a field.
            nodes.append(node)
            if node in ROW_WRITES:
                change = change or node
            elif node not in _READS:
                command = command or node
    return nodes, change, command


def _names(pattern: re.Pattern[str], tree: str) -> tuple[str, ...]:
    found = dict.fromkeys(pattern.findall(tree))
    return tuple(map(unescaped, found) if "\\" in tree else found)


@lru_cache(maxsize=1024)
def _is_no_read(function: str) -> bool:
    return bool(_ESCAPING.fullmatch(function) or _WRITING.fullmatch(function))


def _calls(functions: Iterable[str]) -> str | None:
    name = next(iter(functions), None)
    return name and f"it calls {name}()"


def _escape(command: str, creates: bool, functions: Sequence[str]) -> str | None:
    """What it does beyond changing rows."""
    if command:
        words = _KEYWORDS.get(command) or re.sub(r"\B(?=[A-Z])", " ", command).upper()
        return f"it contains {words}"
    if creates:
        return "SELECT INTO creates a table"
    return _calls(filter(_ESCAPING.fullmatch, functions))


def _controls_transaction(command: str, sql: str) -> bool:
    """BEGIN and its like, and LOCK, which would end with the call. COMMIT PREPARED is complete in itself."""
    return command == "Lock" or (command == "Transaction" and "prepared" not in sql.lower().split())


def _may_commit(code: str) -> bool:
    """Of a DO block, or SQL that we cannot parse. The system catalog tells that of a parsed CALL."""
    text = code.lower()
    return "commit" in text or "rollback" in text or "call" in text


def _irreversible(analysis: Analysis, command: str, tree: str, functions: Sequence[str]) -> str | None:
    if command == "Transaction" or analysis.autocommits:
        return "it may end a transaction"
    if command == "Copy" and '"is_from":true' not in tree:
        return "it writes a file"
    return _calls(filter(_lasts, functions))


def _lasts(name: str) -> bool:
    return name == "setval" or bool(_ESCAPING.fullmatch(name) and not _SESSION_ONLY.fullmatch(name))


def _uncountable(analysis: Analysis, nodes: Sequence[str], tree: str, functions: Sequence[str]) -> str | None:
    """The server reports the rows of the outermost statement alone."""
    outermost, *inner = nodes
    if outermost == "Explain" and '"defname":"analyze"' not in tree and not analysis.changes_session:
        return None
    if analysis.placeholders is None:
        return analysis.writes  # It is a command.
    if not ROW_WRITES.isdisjoint(inner):
        return f"it has a write inside {'EXPLAIN ANALYZE' if outermost == 'Explain' else 'a WITH'}"
    if analysis.kind is not Kind.ROW_WRITE:
        return analysis.writes
    return _calls(filter(_LARGE_OBJECTS.fullmatch, functions))


def _untyped_placeholder(tree: str) -> str | None:
    """One that is tested for NULL before anything has given it a type, as in `$1 IS NULL OR title = $1`.

    Clauses are not analysed in the order of their text, but the operands of AND and OR are. So this is
    known only when one condition holds all its uses, and otherwise the database will tell.
    """
    if f'{_NULL_TEST}"ParamRef"' not in tree:
        return None
    try:
        conditions = [json.dumps(each, separators=(",", ":")) for each in _conditions(json.loads(tree))]
    except RecursionError:
        return None
    everywhere = Counter(_PLACEHOLDER.findall(tree))
    for condition in conditions:
        here = Counter(_PLACEHOLDER.findall(condition))
        for use in _PLACEHOLDER.finditer(condition.partition('"SubLink":{')[0]):
            is_first_of_all = here.pop(use[1], 0) == everywhere[use[1]]
            if is_first_of_all and condition.endswith(_NULL_TEST, 0, use.start()):
                return f"${use[1]}"
    return None


def _conditions(node: Any) -> Iterator[Any]:
    """The outermost ones."""
    if isinstance(node, dict) and node.keys() & {"BoolExpr", "NullTest", "CaseExpr"}:
        yield node
    elif isinstance(node, dict | list):
        for each in node.values() if isinstance(node, dict) else node:
            yield from _conditions(each)
