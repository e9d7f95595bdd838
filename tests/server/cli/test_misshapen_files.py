import pytest
from hypothesis import given, settings

from tests.support.misshapen import assert_no_traceback, misshapen_files
from toolbox_mcp.cli.root import root


@pytest.mark.parametrize("command", ["validate", "migrate"])
@settings(derandomize=True, max_examples=150, deadline=None)
@given(misshapen_files)
def test_no_value_of_the_wrong_shape_gives_a_traceback(command, text):
    assert_no_traceback(root, [command], text)
