from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.misshapen import assert_no_traceback, misshapen_files
from toolbox_operator.cli import main

HEADERS_FROM_A_VARIABLE = """
sources: {api: {kind: http, baseUrl: "https://api.example.com", headers: "${HEADERS}"}}
tools: {t: {kind: http, source: api, method: GET, path: /, headers: {Authorization: key}}}
"""


@settings(derandomize=True, max_examples=150, deadline=None)
@given(misshapen_files, st.sampled_from(["omit", "include"]))
@example("{kind: source, name: db, type: {a: 1}}", "omit")
@example("{kind: accessPolicy, name: p, rules: [{targets: [{sources: [[db]]}]}]}", "omit")
@example(HEADERS_FROM_A_VARIABLE, "omit")
def test_no_value_of_the_wrong_shape_gives_a_traceback(text, secrets):
    assert_no_traceback(main, ["import", "tools.yaml", f"--secrets={secrets}"], text)
