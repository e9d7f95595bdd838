"""Masking, redacting and blocking, and the outside scanners on stand-ins."""

import asyncio
import json
import threading
import tracemalloc

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from tests.support.issuer import StandIn, signing_key
from tests.support.waiting import eventually
from toolbox_mcp.access import ANONYMOUS, Caller, Identity, Target
from toolbox_mcp.catalog.validate.parameters import suspicious_characters
from toolbox_mcp.plugin import Content, Rows
from toolbox_mcp.screening import Blocked, Screen
from toolbox_mcp.screening.config import ScreeningRule
from toolbox_mcp.screening.patterns import Abandoned, Finder
from toolbox_mcp.screening.rewriting import Rewriter

TOOL = Target("tool", "search", source="hotels")
EVERYTHING = {"maskColumns": ["SSN"], "detect": ["email", "card", "key"], "patterns": [r"^EMP-\d+$"]}
BOTH_WAYS = {"applyTo": ["arguments", "results"]}


def screen_of(*rules):
    return Screen([ScreeningRule.model_validate(rule) for rule in rules])


async def screened(screen, *rows, caller=ANONYMOUS):
    result = await screen.result(TOOL, caller, Rows([row.encode() for row in rows]))
    return [item.decode() for item in result.items]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("write to zoë.b+x@mail.example.org.", "write to [redacted]."),
        ("é 4111 1111 1111 1111 é", "é [redacted] é"),
        ("4111-1111-1111-1111 12 29", "[redacted] 12 29"),
        ("12 5555555555554444 378282246310005", "12 [redacted] [redacted]"),
        ("3782 822463 10005", "[redacted]"),
        ("id=AKIA" + "A" * 16, "id=[redacted]"),
        ("ghp_" + "a" * 36, "[redacted]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nabc\n-----END RSA PRIVATE KEY----- ok", "[redacted] ok"),
        ("-----BEGIN PRIVATE KEY-----\ncut off", "[redacted]"),
        ("4111111111111111@example.com", "[redacted]"),
        ("EMP-12", "[redacted]"),
        ("4111 1111 1111 1112", None),
        ("0.4111111111111111", None),
        ("1700000000004", None),
        ("user@localhost and task-force", None),
    ],
)
async def test_patterns_find_what_they_name_and_leave_the_rest(text, expected):
    [row] = await screened(screen_of(EVERYTHING), json.dumps({"v": text}))
    assert json.loads(row) == {"v": expected or text}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        (
            '{"n":1.50,"n":12345678901234567890123,"e":1E+400,"ssn":1,"Ssn":null,"ok":[true,null,{}]}',
            '{"n":1.50,"n":12345678901234567890123,"e":1E+400,"ssn":"[masked]","Ssn":"[masked]","ok":[true,null,{}]}',
        ),
        ('{"doc":[{"ssn":{"a":1}}]}', '{"doc":[{"ssn":"[masked]"}]}'),
        (r'{"doc":"{\"ssn\": 1, \"n\": 1.0}"}', r'{"doc":"{\"ssn\":\"[masked]\",\"n\":1.0}"}'),
        (r'{"\u0073sn":1,"to":"a\u0040example.com"}', '{"ssn":"[masked]","to":"[redacted]"}'),
        ('{"card":4111111111111111}', '{"card":"[redacted]"}'),
        ('{"a@example.com":1}', '{"[redacted]":1}'),
        (r'{"half":"\ud800","ssn":1}', r'{"half":"\ud800","ssn":"[masked]"}'),
        ('"a@example.com"', '"[redacted]"'),
        (r'{"ssn_note":"\u003c", "v":"{not json"}', r'{"ssn_note":"\u003c", "v":"{not json"}'),
    ],
)
async def test_rows_keep_all_that_is_not_hidden(row, expected):
    assert await screened(screen_of(EVERYTHING), row) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"ssn":1,"n":1}\n{"SSN": "a\\"b", "n":2}', '{"ssn":"[masked]","n":1}\n{"SSN": "[masked]", "n":2}'),
        ('status 409, body: {"ssn": "123"} (twice)', 'status 409, body: {"ssn": "[masked]"} (twice)'),
        ('[{"n":1,"ssn":"12', '[{"n":1,"ssn":"[masked]"'),
        ('[{"ssn":{"a":"}","b":2},"n":1', '[{"ssn":"[masked]"'),
        ('the "ssn" column, and "ssn_note": 1', 'the "ssn" column, and "ssn_note": 1'),
    ],
)
async def test_a_field_is_masked_in_json_lines_a_quoted_reply_and_json_that_is_cut_short(text, expected):
    screen = screen_of(EVERYTHING)
    assert await screen.text(TOOL, ANONYMOUS, text) == expected
    assert await screened(screen, json.dumps(text)) == [json.dumps(expected)]


PIECES = st.lists(st.sampled_from(["a@b.co", "ssn", "4111111111111111", "X1", "\n", '"', "é", " ", "1."]))
TEXTS = PIECES.map("".join)
VALUES = st.recursive(TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES, st.sampled_from([r"X\d", r"^X\d", r"X\d$", r"\bX1\b", r"X[^a]\z"]))
def test_skipping_clean_rows_never_changes_the_outcome(value, pattern):
    rewriter = Rewriter(frozenset({"ssn"}), Finder(["email", "card"], [pattern]))
    [row] = rewriter.rows([json.dumps(value, ensure_ascii=False).encode()])
    assert json.loads(row) == rewriter.value(value)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(TEXTS, min_size=2, max_size=2), st.lists(st.tuples(VALUES, VALUES, VALUES), max_size=3))
def test_a_table_is_rewritten_by_column_as_it_would_be_value_by_value(keys, cells):
    table = [dict(zip([*keys, "SSN"], row, strict=True)) for row in cells]
    by_column, by_value = (Rewriter(frozenset({"ssn"}), Finder(["email", "card"], [])) for _ in range(2))
    items = [json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() for row in table]
    assert list(map(json.loads, by_column.rows(items))) == by_value.value(table)
    assert by_column.matched == by_value.matched


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (r"b\sc", ["a b", "c d", "[redacted]", None, "[1]"]),
        (r"(?s)a.*", ["[redacted]", "c d", "b c", None, "[1]"]),
        (r"^c", ["a b", "[redacted] d", "b c", None, "[1]"]),
        (r"null|1", ["a b", "c d", "b c", None, '["[redacted]"]']),
    ],
)
def test_a_pattern_sees_each_cell_of_a_column_by_itself(pattern, expected):
    items = [f'{{"v":{json.dumps(cell)}}}'.encode() for cell in ("a b", "c d", "b c", None, "[1]")]
    rows = Rewriter(frozenset(), Finder([], [pattern])).rows(items)
    assert [json.loads(row)["v"] for row in rows] == expected


async def test_a_row_with_other_keys_than_the_first_is_screened_too():
    rows = await screened(screen_of(EVERYTHING), '{"n":1}', '{"n":2,"ssn":3,"to":"a@example.com"}')
    assert rows == ['{"n":1}', '{"n":2,"ssn":"[masked]","to":"[redacted]"}']


async def test_a_large_result_is_screened_to_its_last_row():
    rows = await screened(screen_of(EVERYTHING), *['{"v":"plain text"}'] * 3000, '{"v":"a@example.com"}')
    assert rows[-2:] == ['{"v":"plain text"}', '{"v":"[redacted]"}']


@pytest.mark.parametrize("piece", ["{}", "[]", '"a@b.co"', '{"ssn":1}'])
def test_a_row_of_tiny_values_takes_little_more_memory_than_its_text(piece):
    row = f'[{",".join([piece] * (400_000 // len(piece) ** 2))},{{"ssn":1}}]'.encode()
    rewriter = Rewriter(frozenset({"ssn"}), Finder(["email"], []))
    tracemalloc.start()
    try:
        [screened_row] = rewriter.rows([row])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert screened_row.endswith(b'{"ssn":"[masked]"}]')
    assert peak < 25 * len(row)


@pytest.mark.parametrize(
    "row", ["[" + "1," * 4_000_000 + '{"ssn":1}]', '"' + "2 " * 4_000_000 + '"'], ids=len
)
async def test_screening_ends_when_its_caller_has_gone(row, monkeypatch):
    began, endings, rows = threading.Event(), [], Rewriter.rows

    def watched(*arguments):
        began.set()
        with pytest.raises(Abandoned):
            rows(*arguments)
        endings.append("abandoned")

    monkeypatch.setattr(Rewriter, "rows", watched)
    call = asyncio.create_task(screened(screen_of(EVERYTHING), row))
    await asyncio.to_thread(began.wait)
    call.cancel()
    await asyncio.to_thread(eventually, lambda: endings)


async def test_lenient_json_inside_a_text_is_opened_too():
    text = r'{"n": NaN, "m": -Infinity, "half": "\uD800", "\u0073sn": [1, {"a": "]"}], "k": 1}'
    masked = r'{"n":NaN,"m":-Infinity,"half":"\uD800","ssn":"[masked]","k":1}'
    assert await screen_of(EVERYTHING).text(TOOL, ANONYMOUS, text) == masked


async def test_a_row_too_deep_to_read_is_withheld():
    with pytest.raises(Blocked, match="deeply nested"):
        await screened(screen_of(EVERYTHING), "[" * 50_000 + '{"ssn":1}' + "]" * 50_000)


async def test_content_prompts_resources_and_errors_are_screened_too():
    screen, image = screen_of(EVERYTHING), {"type": "image", "data": "4111111111111111"}
    text, clean = ({"type": "text", "text": text} for text in ('{"ssn":1}', '{"ssn":"[masked]"}'))
    embedded = {"type": "resource", "resource": {"uri": "x://y", "text": "a@example.com"}}
    result = await screen.result(
        TOOL, ANONYMOUS, Content([text, image, embedded], {"rows": [{"ssn": 1}]}, True)
    )
    redacted = {"type": "resource", "resource": {"uri": "x://y", "text": "[redacted]"}}
    assert result == Content([clean, image, redacted], {"rows": [{"ssn": "[masked]"}]}, True)
    messages = await screen.messages(TOOL, ANONYMOUS, [{"role": "user", "content": text}])
    assert messages == [{"role": "user", "content": clean}]
    assert await screen.text(TOOL, ANONYMOUS, "a@example.com") == "[redacted]"
    assert await screen.error(TOOL, ANONYMOUS, "Key (a@example.com) exists") == "Key ([redacted]) exists"


async def test_arguments_are_screened_only_on_request_and_never_masked():
    arguments = {"to": ["a@example.com"], "ssn": "1", "n": 1.5}
    assert await screen_of(EVERYTHING).arguments(TOOL, ANONYMOUS, arguments) == arguments
    redacted = await screen_of(EVERYTHING | BOTH_WAYS).arguments(TOOL, ANONYMOUS, arguments)
    assert redacted == {"to": ["[redacted]"], "ssn": "1", "n": 1.5}


async def test_blocking_says_whether_the_call_ran_but_not_what_was_found():
    screen = screen_of({"name": "pii", "detect": ["email"], "action": "block", **BOTH_WAYS})
    with pytest.raises(
        Blocked, match=r"^the call was not made: screening rule pii found content that it blocks$"
    ):
        await screen.arguments(TOOL, ANONYMOUS, {"to": "a@example.com"})
    with pytest.raises(Blocked, match="the call ran, but its result is withheld"):
        await screened(screen, '"a@example.com"')


async def test_a_rule_covers_its_targets_and_spares_the_exempt():
    row, payroll = '{"ssn":1}', Caller([Identity("corp", {}, groups=frozenset({"payroll"}))])
    screen = screen_of(
        {**EVERYTHING, "targets": [{"sources": ["hotels"]}], "exempt": [{"groups": ["payroll"]}]}
    )
    assert await screened(screen, row) == ['{"ssn":"[masked]"}']
    assert await screened(screen, row, caller=payroll) == [row]
    assert await screened(screen_of({**EVERYTHING, "targets": [{"sources": ["other"]}]}), row) == [row]


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ({}, "checks nothing"),
        ({"patterns": [r"(a)\1"]}, "is not an RE2 pattern"),
        ({"patterns": ["a*"]}, "matches empty text"),
        ({"maskColumns": ["a"], "applyTo": ["arguments"]}, "add results to applyTo"),
        ({"webhook": {"url": "file:///scanner"}}, "http or https URL"),
        ({"webhook": {"url": "https://scanner.example", "ca": "text"}}, "PEM"),
        ({"modelArmor": {"template": "projects/p/locations/a.example/templates/t"}}, "should match pattern"),
        (
            {"modelArmor": {"template": "projects/p/locations/l/templates/t", "serviceAccountKey": "{}"}},
            "JSON text",
        ),
    ],
)
def test_a_rule_that_cannot_work_is_invalid(rule, complaint):
    with pytest.raises(ValidationError, match=complaint):
        screen_of(rule)


@pytest.fixture
def scanner():
    with StandIn() as running:
        yield running


async def test_a_webhook_judges_what_is_left_after_masking(scanner):
    scanner.routes["/"] = lambda request: {"allow": "attack" not in request.body}
    screen = screen_of({**EVERYTHING, "webhook": {"url": scanner.url, "headers": {"X-Key": "k"}}})
    await screened(screen, '{"ssn":1}')
    [request] = scanner.seen
    assert request.headers["x-key"] == "k"
    expected = {"stage": "results", "kind": "tool", "name": "search", "caller": "anonymous"}
    assert request.json == {**expected, "text": '[{"ssn":"[masked]"}]'}
    with pytest.raises(Blocked, match="found content"):
        await screened(screen, '"attack"')


@pytest.mark.parametrize("answer", [(500, {"allow": True}), {}, {"allow": "true"}, [True]])
async def test_a_webhook_with_no_verdict_blocks_unless_told_to_fail_open(scanner, answer):
    scanner.routes["/"] = lambda _: answer
    with pytest.raises(Blocked, match="no verdict"):
        await screened(screen_of({"webhook": {"url": scanner.url}}), "1")
    assert await screened(screen_of({"webhook": {"url": scanner.url, "failOpen": True}}), "1") == ["1"]


async def test_a_silent_webhook_blocks(scanner):
    released = threading.Event()
    scanner.routes["/"] = lambda _: {"allow": released.wait(60)}
    with pytest.raises(Blocked, match="no verdict"):
        await screened(screen_of({"webhook": {"url": scanner.url, "timeout": "50ms"}}), "1")
    released.set()


TEMPLATE = "projects/p/locations/europe-west4/templates/t"
WORKLOAD_TOKEN = "/computeMetadata/v1/instance/service-accounts/default/token"


@pytest.fixture
def armor(scanner, monkeypatch):
    def sanitize(request):
        match = "MATCH_FOUND" if "attack" in request.body else "NO_MATCH_FOUND"
        invocation = "PARTIAL" if "too long" in request.body else "SUCCESS"
        return {"sanitizationResult": {"filterMatchState": match, "invocationResult": invocation}}

    monkeypatch.setenv("GCE_METADATA_HOST", scanner.url.removeprefix("http://"))
    for path in "/token", WORKLOAD_TOKEN:
        scanner.routes[path] = lambda _: {"access_token": "granted", "expires_in": 3599}
    for method in "sanitizeUserPrompt", "sanitizeModelResponse":
        scanner.routes[f"/v1/{TEMPLATE}:{method}"] = sanitize
    return {"template": TEMPLATE, "endpoint": scanner.url}


async def test_model_armor_is_asked_about_both_directions_with_one_workload_token(scanner, armor):
    screen = screen_of({"modelArmor": armor, **BOTH_WAYS})
    await screen.arguments(TOOL, ANONYMOUS, {"q": "hi"})
    await screened(screen, "1")
    token, prompt, response = scanner.seen
    assert (token.path, token.headers["metadata-flavor"]) == (WORKLOAD_TOKEN, "Google")
    assert prompt.path.endswith(":sanitizeUserPrompt")
    assert prompt.json == {"userPromptData": {"text": '{"q":"hi"}'}}
    assert response.json == {"modelResponseData": {"text": "[1]"}}
    assert response.headers["authorization"] == "Bearer granted"


@pytest.mark.parametrize(("row", "reason"), [('"attack"', "found content"), ('"too long"', "no verdict")])
async def test_model_armor_blocks_on_a_match_or_a_skipped_filter(armor, row, reason):
    with pytest.raises(Blocked, match=reason):
        await screened(screen_of({"modelArmor": armor}), row)


async def test_a_service_account_key_is_exchanged_for_a_token(scanner, armor):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    private_key, token_url = signing_key("first").private_bytes(*form).decode(), f"{scanner.url}/token"
    key = json.dumps({"client_email": "sa@example.com", "private_key": private_key, "token_uri": token_url})
    await screened(screen_of({"modelArmor": {**armor, "serviceAccountKey": key}}), "1")
    assertion = scanner.seen[0].form["assertion"]
    claims = jwt.decode(assertion, signing_key("first").public_key(), ["RS256"], audience=token_url)
    assert claims["iss"] == "sa@example.com"


def test_invisible_characters_are_named_and_ordinary_text_is_not():
    assert suspicious_characters("Zürich,\t東京\r\n\u2764\ufe0f") == []
    assert suspicious_characters("a\u200b\u200b\x1b\u202e\U000e0041\U000e0100") == [
        "U+001B control character",
        "U+200B ZERO WIDTH SPACE",
        "U+202E RIGHT-TO-LEFT OVERRIDE",
        "U+E0041 TAG LATIN CAPITAL LETTER A",
        "U+E0100 VARIATION SELECTOR-17",
    ]


def test_a_joiner_is_flagged_unless_it_is_part_of_an_emoji_or_a_word():
    assert suspicious_characters("\U0001f468\u200d\U0001f527 \u0645\u06cc\u200c\u0631\u0648\u0645") == []
    assert suspicious_characters("dr\u200dop") == ["U+200D ZERO WIDTH JOINER"]
    assert len(suspicious_characters("\U0001f468\u200d\u200c\u200d\U0001f527")) == 2
