"""What is secret, and how it is taken out of messages and results."""

import json

import pytest

from toolbox_mcp.secrets import (
    credentials_in,
    credentials_in_code,
    is_credential,
    redacted,
    redacted_json,
    redacted_prose,
    spellings_of,
    texts_in,
    unmistakable_credentials,
)


def test_the_longest_secret_wins():
    assert redacted("abcdef, abcd", ["abcd", "abcdef"]) == "[redacted], [redacted]"


def test_a_mark_is_not_searched_again():
    assert redacted("red", ["red", "e", "d", "act"]) == "[redacted]"


def test_each_part_of_a_secure_argument_is_found_however_it_is_quoted():
    secrets = texts_in({"a": ["it's", 'say "x"'], "b": 4711, "c": None})
    message = r"""'it''s' "say ""x"" "say \"x\"" ?q=say+%22x%22 4711"""
    assert redacted(message, secrets) == """'[redacted]' "[redacted] "[redacted]" ?q=[redacted] [redacted]"""


@pytest.mark.parametrize(
    "name", ["password", "passphrase", "privateKeyPassphrase", "apiKey", "client_secret", "credentialsJson"]
)
def test_a_secret_field_is_secret_to_whatever_copies_it_and_to_whatever_quotes_it(name):
    assert is_credential((name,), "sesame")
    assert redacted("bad: sesame", credentials_in({name: "sesame"})) == "bad: [redacted]"


def test_a_secret_that_the_end_of_a_message_cuts_short_is_found():
    assert redacted("?key=0123456789a", ["0123456789abcdef"]) == "?key=[redacted]"


KEY = "k3y/9f8a7b6c5d4e3f2a1b0c"
SOURCE = {
    "baseUrl": "https://ann:hunter2-long@api.test/accounts/0a1b2c3d4e5f60718293a4b5/bot1:AAHdqTcvCH1vGWJxfSeo/",
    "headers": {"X-Tenant": "acme-corp", "Notion-Version": "2022-06-28", "X-Acme": "9z8y7x6w5v4u3t2s1r0q"},
    "queryParams": {"api_key": KEY, "format": "json", "token": "demo", "sig": 12345678},
}


def in_result(item, is_cut=False):
    [cleaned] = redacted_json(
        [item.encode()], spellings_of(credentials_in(SOURCE, surely=True)), is_cut=is_cut
    )
    return json.loads(cleaned)


@pytest.mark.parametrize(
    "quoted",
    [
        KEY,
        KEY.replace("/", r"\/"),
        KEY.replace("/", r"\u002f"),
        KEY.replace("/", "%2f"),
        "token=demo",
        "hunter2-long",
        "YW5uOmh1bnRlcjItbG9uZw==",
        "bot1:AAHdqTcvCH1vGWJxfSeo",
        "9z8y7x6w5v4u3t2s1r0q",
    ],
)
def test_a_result_loses_a_credential_however_the_api_spells_it(quoted):
    assert in_result(f'{{"next":"/a?{quoted}&b"}}') == {"next": "/a?[redacted]&b"}


def test_a_result_stays_json_when_a_credential_is_a_number():
    assert in_result("[12345678,123456789]") == ["[redacted]", 123456789]


def test_a_result_keeps_what_is_sent_but_is_no_credential():
    data = [
        "json",
        "format=json",
        "acme-corp",
        "2022-06-28",
        "a demo",
        "ann",
        "0a1b2c3d4e5f60718293a4b5",
        KEY[:9],
    ]
    assert in_result(json.dumps(data)) == data


def test_a_text_that_a_limit_cut_inside_a_credential_loses_its_start():
    assert in_result(json.dumps(f"?k={KEY[:-1]}"), is_cut=True) == "?k=[redacted]"


def test_a_result_keeps_an_id_that_its_api_calls_a_key():
    source = {
        "baseUrl": "https://api.test/project/0a1b2c3d4e5f60718293a4b5/",
        "queryParams": {"spaceKey": "ENGINEERING", "sort_key": "created_at"},
    }
    assert list(credentials_in(source, surely=True)) == []
    assert credentials_in_code("search?issueKey=PROJ-1234&key=a1b2c3d4e5") == ["a1b2c3d4e5"]


def test_a_password_that_is_a_word_and_a_host_that_looks_random_can_be_data():
    source = {"host": "c1a2b3c4d5e6f7a8.db.test", "password": "postgres", "apiKey": KEY}
    assert unmistakable_credentials(source) == {KEY}


def test_a_result_keeps_the_links_to_an_api_with_a_long_name():
    source = {
        "baseUrl": "https://examplecompany.tickets.test/rest/api/3/",
        "headers": {"Referer": "https://examplecompany1.test/", "Host": "examplecompany1.tickets.test"},
    }
    assert list(credentials_in(source, surely=True)) == []


@pytest.mark.parametrize("text", ["q=1&key={}", "sig={}", '"api-key": "{}"', "secret_key = '{}'"])
def test_what_import_takes_for_a_key_is_not_printed_in_a_diff(text):
    assert redacted_prose(text.format("a1b2c3d4e5")) == text.format("[redacted]")
