"""Replies become exact rows, and are cut only between them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.plugin import Limits, ToolError
from toolbox_mcp.sources.http.replies import rows_from


def test_numbers_keep_every_digit():
    text = '[ {"id": 9007199254740993, "price": 1.50},\n 1e400 ]'
    assert rows_from(text, True, Limits()).items == [b'{"id":9007199254740993,"price":1.50}', b"1e400"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers() | st.text('a",]\\') | st.lists(st.integers()), min_size=1), st.data())
def test_an_array_cut_anywhere_gives_only_whole_elements(elements, data):
    text = json.dumps(elements)
    cut = data.draw(st.integers(1, len(text) - 1))
    rows = rows_from(text[:cut], False, Limits())
    whole = sum(len(json.dumps(elements[: place + 1])) <= cut for place in range(len(elements)))
    assert list(map(json.loads, rows.items)) == elements[:whole]
    assert rows.truncated


def test_half_an_object_is_not_returned_as_text():
    rows = rows_from('{"password": "hush", "mo', False, Limits())
    assert (rows.items, bool(rows.truncated)) == ([], True)


def test_a_reply_nested_too_deeply_is_refused():
    with pytest.raises(ToolError, match="nested too deeply"):
        rows_from("[" * 100_000 + "]" * 100_000, True, Limits())
