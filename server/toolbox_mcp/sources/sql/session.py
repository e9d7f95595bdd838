"""Finds SQL whose effect would end with its call, since every call begins with a fresh session."""

from collections.abc import Callable, Iterable, Sequence

from toolbox_mcp.sources.sql.lexer import places_of, unquoted

_ENCLOSING = {"BEGIN", "START", "COMMIT", "END"}
_MODIFIERS = {"CREATE", "OR", "REPLACE", "GLOBAL", "LOCAL", "UNIQUE", "VIRTUAL", "IF", "NOT", "EXISTS"}
_TEMPORARY = {"TEMP", "TEMPORARY"}
TEMPORARY_OBJECT = "a temporary object"


def unused_effect(
    statements: Iterable[Sequence[str]], effect_of: Callable[[Sequence[str]], str | None], schema: str = ""
) -> str | None:
    """What a script does to its session with no later statement to gain from it.

    `schema` is the one that holds temporary objects. Once a setting has been used, a script may put it back.
    """
    pending, was_used = None, False
    temporary: set[str] = set()
    for words in statements:
        if words[0] == "CREATE" and (name := _temporary_name(words, schema)):
            temporary.add(name)
            pending = TEMPORARY_OBJECT
        elif effect := effect_of(words):
            pending = pending or (None if was_used else effect)
        elif pending and words[0] not in _ENCLOSING and not _fills(words, temporary):
            pending, was_used = None, True
    return pending


def earlier_call(words: Sequence[str], functions: set[str]) -> str | None:
    """The refusal of a call's first statement, if it asks one of `functions` about the statement before."""
    if words[0] in ("CREATE", "ALTER") or functions.isdisjoint(words) or "RETURNING" in words:
        return None
    for at in places_of(words, functions):
        if words[at + 1 : at + 3] == ["(", ")"]:
            return (
                f"each call has a fresh session, so {words[at].lower()}() knows nothing of an earlier call; "
                "use it after its statement in the same call, or find the row by a column that you set"
            )
    return None


def _temporary_name(words: Sequence[str], schema: str) -> str | None:
    head = [unquoted(word) for word in words[:16] if word not in _MODIFIERS] + [""] * 5
    is_temporary = head[0] in _TEMPORARY
    _, first, dot, second = head[is_temporary:][:4]
    if is_temporary or (dot == "." and first == schema):
        return second if dot == "." else first
    return None


def _fills(words: Sequence[str], tables: set[str]) -> bool:
    names = set(map(unquoted, words[1:5]))
    return words[0] == "INSERT" and "RETURNING" not in words and not tables.isdisjoint(names)
