"""Known secrets are taken out of a backend's message."""

from toolbox_mcp.runtime.redaction import redacted, texts_in


def test_the_longest_secret_wins():
    assert redacted("abcdef, abcd", ["abcd", "abcdef"]) == "[redacted], [redacted]"


def test_a_mark_is_not_searched_again():
    assert redacted("red", ["red", "e", "d", "act"]) == "[redacted]"


def test_each_part_of_a_secure_argument_is_found_however_it_is_quoted():
    secrets = texts_in({"a": ["it's", 'say "x"'], "b": 4711, "c": None})
    message = r"""'it''s' "say ""x"" "say \"x\"" ?q=say+%22x%22 4711"""
    assert redacted(message, secrets) == """'[redacted]' "[redacted] "[redacted]" ?q=[redacted] [redacted]"""
