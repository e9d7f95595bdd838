"""The limits on nesting and on the number of values."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.protocol.shape import MAX_NESTING, MAX_VALUES, excess


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(MAX_NESTING - 2, MAX_NESTING + 2), st.text('[]{}"\\,'))
def test_only_brackets_outside_strings_nest(depth, text):
    value = text
    for level in range(depth):
        value = {text: value} if level % 2 else [text, value]
    assert (excess(json.dumps(value).encode()) is not None) == (depth > MAX_NESTING)


@pytest.mark.parametrize("element", [0, "", [], {"a": 1}])
def test_too_many_values_are_refused(element):
    assert "keys and values" in excess(json.dumps([element] * (MAX_VALUES + 1)).encode())
    assert excess(json.dumps([element] * (MAX_VALUES // 4)).encode()) is None


def test_a_long_text_is_one_value():
    assert excess(json.dumps(['a,"b":[' * MAX_VALUES]).encode()) is None
