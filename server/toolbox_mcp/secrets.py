"""What is secret, and how it is redacted.

Plugins and delegated types do not declare their secret fields, so a credential is also told by its field's
name and by its shape. Whatever copies a definition or quotes a backend errs on the safe side. A result must
stay true, so only what is surely a credential is taken out of one.
"""

import base64
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NewType
from urllib.parse import quote, quote_plus, unquote

import msgspec
from pydantic import BaseModel, SecretStr

MARK = "[redacted]"

_Path = tuple[str | int, ...]

Spellings = NewType("Spellings", set[str])

_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase|code)?|pwd|secret|token|key|credentials?|sig(nature)?|auth(orization)?|cookie"
    r"|app_?id)[_-]?(json|pem|data|base64)?$",
    re.IGNORECASE,
)
_SECRET_SECTION = re.compile(r"(credentials?|secrets?)$", re.IGNORECASE)
_ADDRESS_NAME = re.compile(r"(url|uri|endpoint)$", re.IGNORECASE)
# Of a header or a query parameter.
_HARMLESS_NAME = re.compile(
    r"accept(-\w+)?|content-type|user-agent|format|lang(uage)?|.*version", re.IGNORECASE
)
_IDENTIFIER_NAME = re.compile(r"(id|organization|project|tenant|account)$", re.IGNORECASE)
# Jira, Confluence and SonarQube call an id a key, as do tables and lists.
_KEY_OF_DATA = re.compile(
    r"(project|space|issue|board|component|partition|row|sort|order|group)[_-]?key$", re.IGNORECASE
)

_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*[A-Za-z0-9]{12})[\w+/=:.~%-]{20,}", re.ASCII)
_UNLIKE_A_WORD = re.compile(r"(?!v\d)(?=.*\d)(?=.*[A-Za-z]).{8,}|.{20,}")
_KEY_IN_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?![a-z]\w{0,3}\.[a-z_]+$)[\w./+=-]{8,}")
_LOGIN = re.compile(r"://([^\s:/]{0,256})(?::(\S{0,1024}))?@")
_PAIR = re.compile(r"(?<![\w.-])([\w.-]+)=([^&;#\s{][^&;#\s]*)")
_URL_PATH = re.compile(r"://[^/?#]*/([^?#]*)")
# An API that was sent "Bearer abc" quotes only "abc".
_AFTER_SCHEME = re.compile(r"[\w-]+ +(\S{4,})\s*")
_IN_PROSE = re.compile(
    r"""(://[^\s/:@]{0,128}:)[^\s/@'"]{1,256}(?=@)"""
    r"""|((?:password|passphrase|pwd|secret|token|(?:api|access|private|secret)[_-]?key)"""
    r"""(?:=|["']? ?[=:] ?["'])|Bearer )[\w./+-]{4,}""",
    re.IGNORECASE,
)
_JSON_SCALAR = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*')
_SHORTEST_INSIDE_A_WORD = 4
_SHORTEST_UNMISTAKABLE = 8

_CREDENTIAL_FILE = re.compile(
    r"\.(env(\..*)?|git|ssh|aws|kube|docker|netrc|pgpass|my\.cnf)|id_(rsa|ecdsa|ed25519)|.*\.(env|key|p12|pfx)"
    r"|(.*[._-])?(credentials?|secrets?|password|token|api[_-]?key)(\.(txt|json|ya?ml|xml))?",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(\s|\\n){1,80}[\w+/]{20}")
# A section of ours is a map. dbt's `sources` is a list.
_CONFIGURATION = re.compile(
    r"""(^|^\{ ?|^  ")["']?(sources|tools|authServices|authSources|embeddingModels"""
    r"""|accessPolicies|resourceTemplates)["']? ?:\s*(#.*\n\s*)*[^-\[\s#]"""
    r"""|(^|[{,] ?|^  ")["']?kind["']? ?: *["']?"""
    r"""(sources?|tools?|toolset|authServices?|embeddingModels?|accessPolicy|settings|resourceTemplate"""
    r"""|Secret|Config)\b""",
    re.MULTILINE,
)
_PASSWORD_FIELD = re.compile(
    r"""(pass(word|wd|phrase)|secret|(api|access|private)[_-]?key|token)["']? ?[:=] *["']?[^\s"'{\[$]""",
    re.IGNORECASE,
)
_SETTINGS_SUFFIXES = (".yaml", ".yml", ".json")


def is_secret_field(path: _Path, source_type: str = "") -> bool:
    """Any header may be a credential, and so may any query parameter of an HTTP source."""
    *sections, name = (step for step in path if isinstance(step, str))
    if "headers" in sections or (source_type == "http" and "queryParams" in sections):
        return not _HARMLESS_NAME.fullmatch(name)
    return bool(_SECRET_NAME.search(name)) or any(map(_SECRET_SECTION.search, sections))


def holds_credential(path: _Path, text: str) -> bool:
    """Whether the text is an address or a connection string with a password or key in it."""
    return any(_parts_of_address(path, text, surely=False))


def is_credential(path: _Path, text: str, source_type: str = "") -> bool:
    return is_secret_field(path, source_type) or holds_credential(path, text)


def leaves(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """Every scalar and empty collection in a definition, with the way to it."""
    if isinstance(value, BaseModel):
        declared = type(value).model_fields
        value = {(declared[key].alias if key in declared else None) or key: each for key, each in value}
    if value and isinstance(value, Mapping | list | tuple):
        for key, element in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(element, (*path, key))
    else:
        yield path, value


def texts_in(value: Any) -> Iterator[str]:
    """Each string and number in a JSON value."""
    return (str(each) for _, each in leaves(value) if type(each) is not bool and each not in (None, [], {}))


def credentials_in(definition: Any, *, surely: bool = False) -> Iterator[str]:
    """The texts to redact. With `surely`, none that could just as well be data."""
    for path, value in leaves(definition):
        is_declared = isinstance(value, SecretStr)
        if not (is_declared or type(value) in (str, int)):
            continue
        text = value.get_secret_value() if is_declared else str(value)
        name = next((step for step in reversed(path) if isinstance(step, str)), "")
        yield from _parts_of_address((name,), text, surely)
        if surely:
            yield from _sure_credential(name, text)
            continue
        # Blanking the 2 of page=2 would ruin a message and hide nothing.
        is_harmless = len(text) < _SHORTEST_INSIDE_A_WORD or _HARMLESS_NAME.fullmatch(name)
        if _SECRET_NAME.search(name) or (not is_harmless and (is_declared or is_secret_field(("", *path)))):
            yield from _with_parts(name, text)


def credentials_in_code(text: str) -> list[str]:
    """The passwords and keys that a statement, a request's body or a path writes out."""
    found = (match[0].removeprefix(match[1] or match[2]) for match in _IN_PROSE.finditer(text))
    named = (value for name, value in _PAIR.findall(text) if _names_a_secret(name))
    # In `token=other_column` it is a name.
    return list(dict.fromkeys(each for each in (*found, *named) if _KEY_IN_CODE.fullmatch(each)))


def code_holds_credential(field: str, text: str) -> bool:
    """For a field of a tool. A path may also have a key as one of its segments, as a webhook's does."""
    address = f"://host/{text.partition('?')[0]}"
    in_segments = field == "path" and any(_parts_of_address(("url",), address, surely=True))
    return in_segments or bool(credentials_in_code(text))


def unmistakable_credentials(definition: Any) -> set[str]:
    """Those that stored data would not hold by chance, as it may a password such as `postgres`."""
    both = set(credentials_in(definition)) & set(credentials_in(definition, surely=True))
    return set(filter(_UNLIKE_A_WORD.fullmatch, both))


def _names_a_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _KEY_OF_DATA.search(name)


def _sure_credential(name: str, text: str) -> Iterator[str]:
    token = found[1] if (found := _AFTER_SCHEME.fullmatch(text)) else text
    # An address can look random as a whole. Its parts are judged one by one.
    is_data = (
        _HARMLESS_NAME.fullmatch(name) or _IDENTIFIER_NAME.search(name) or "://" in text or name == "Host"
    )
    if not (_names_a_secret(name) or (_RANDOM.fullmatch(token) and not is_data)):
        return
    if len(text) >= _SHORTEST_UNMISTAKABLE:
        yield from (each for each in _with_parts(name, text) if len(each) >= _SHORTEST_UNMISTAKABLE)
    elif len(text) >= _SHORTEST_INSIDE_A_WORD:
        # A key such as "demo" is also a word, but not where a link repeats it.
        yield f"{name}={text}"


def _with_parts(name: str, text: str) -> Iterator[str]:
    yield text
    if token := _AFTER_SCHEME.fullmatch(text):
        yield token[1]
    if name.lower() == "cookie":
        yield from (value for _, value in _PAIR.findall(text))


def _parts_of_address(path: _Path, text: str, surely: bool) -> Iterator[str]:
    is_address = bool(_ADDRESS_NAME.search(str(path[-1])))
    for user, password in filter(any, _LOGIN.findall(text)):
        # With no password, the user's name is the key.
        if len(secret := password or user) >= (_SHORTEST_UNMISTAKABLE if surely else 1):
            yield secret
        yield f"{user}:{password}@"
        yield base64.b64encode(unquote(f"{user}:{password}").encode()).decode()
    for name, value in _PAIR.findall(text):
        if surely:
            yield from _sure_credential(name, value)
        elif _SECRET_NAME.search(name) or (is_address and not _HARMLESS_NAME.fullmatch(name)):
            yield value
    if is_address and (found := _URL_PATH.search(text)):
        for before, segment in pairwise(["", *found[1].split("/")]):
            # In accounts/3f9a…, the segment is an account's id.
            is_id = re.fullmatch("[A-Za-z]+s", before) or _IDENTIFIER_NAME.fullmatch(before)
            is_key = _RANDOM.fullmatch(segment) and not is_id
            is_named = _SECRET_NAME.fullmatch(before) and len(segment) >= _SHORTEST_UNMISTAKABLE
            if is_key or is_named or (not surely and _UNLIKE_A_WORD.fullmatch(segment)):
                yield segment


def is_private_file(path: PurePath, text: str = "") -> bool:
    """Whether a file is a configuration or holds credentials, by its name and what is known of its text."""
    is_configuration = path.suffix.lower() in _SETTINGS_SUFFIXES and _CONFIGURATION.search(text)
    return bool(_CREDENTIAL_FILE.fullmatch(path.name) or is_configuration or _PRIVATE_KEY.search(text))


def sets_password(path: PurePath, text: str) -> bool:
    """Whether a file of settings, such as a compose.yaml, has a password or key written out in it."""
    return path.suffix.lower() in _SETTINGS_SUFFIXES and bool(_PASSWORD_FIELD.search(text))


def redacted(text: str, secrets: Iterable[str]) -> str:
    """The text without the secrets, however it quotes them, and even if it was cut short inside one."""
    spellings = spellings_of(secrets)
    return _without_cut_secret(_replace(text, spellings), spellings)


def redacted_prose(text: str) -> str:
    """For a statement or a description, where the secrets are not known beforehand."""
    return _replace(_IN_PROSE.sub(rf"\1\2{MARK}", text), credentials_in_code(text))


def redacted_json(items: Sequence[bytes], spellings: Spellings, *, is_cut: bool) -> list[bytes]:
    """Compact JSON values, which stay valid. With `is_cut`, the last may be text that was cut short."""
    if not spellings:
        return list(items)
    # An API may escape any character, so a backslash can hide a secret.
    signs = [b"\\", *(each.encode(errors="replace") for each in spellings)]

    def scalar(found: re.Match[bytes]) -> bytes:
        token = found[0]
        if not any(sign in token for sign in signs):
            return token
        if not token.startswith(b'"'):
            return msgspec.json.encode(MARK) if token in signs else token
        text = json.loads(token)
        return token if (cleaned := _replace(text, spellings)) == text else json.dumps(cleaned).encode()

    kept = [_JSON_SCALAR.sub(scalar, item) if any(sign in item for sign in signs) else item for item in items]
    if is_cut and kept and kept[-1].startswith(b'"'):
        kept[-1] = msgspec.json.encode(_without_cut_secret(msgspec.json.decode(kept[-1]), spellings))
    return kept


def spellings_of(secrets: Iterable[str]) -> Spellings:
    """Each as it is, and as a backend might quote it from SQL, JSON, HTML or a URL."""
    spellings = set()
    for secret in secrets:
        data = secret.encode(errors="replace")
        in_json = msgspec.json.encode(data.decode()).decode()[1:-1]
        in_url = {quote(data, safe) for safe in (":@", "/", "")} | {quote_plus(data), quote(quote(data, ""))}
        spellings |= {secret, *secret.splitlines(), secret.replace("'", "''"), secret.replace('"', '""')}
        spellings |= {in_json, in_json.replace("/", r"\/"), html.escape(secret), unquote(secret), *in_url}
        spellings |= {re.sub("%..", lambda code: code[0].lower(), each) for each in in_url}
    return Spellings({each for each in spellings if each.strip()})


def _replace(text: str, spellings: Collection[str]) -> str:
    # A very short one counts only as a whole word, or it would ruin every message.
    patterns = [
        re.escape(each) if len(each) >= _SHORTEST_INSIDE_A_WORD else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in sorted((each for each in spellings if each in text), key=len, reverse=True)
    ]
    # In one pass, or a short secret would be found again inside each mark.
    return re.sub("|".join(patterns), MARK, text) if patterns else text


def _without_cut_secret(text: str, spellings: Collection[str]) -> str:
    for each in spellings:
        start = text.find(each[:_SHORTEST_UNMISTAKABLE], max(len(text) - len(each), 0))
        if start >= 0 and len(each) > _SHORTEST_UNMISTAKABLE and each.startswith(text[start:]):
            return text[:start] + MARK
    return text
