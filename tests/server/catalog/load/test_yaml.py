import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolbox_mcp.catalog.load.yaml import MAX_DEPTH, MAX_FILE_BYTES, YamlError, parse_yaml, read_text


def value_of(text):
    [parsed] = parse_yaml(text)
    return parsed.value


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("5432", 5432),
        ("-1.5", -1.5),
        ("true", True),
        ("~", None),
        ("'5432'", "5432"),
        ("!!str 5", "5"),
        ("0123", "0123"),
        ("1.50", "1.50"),
        ("no", "no"),
        ("12:30", "12:30"),
        ("2024-02-29", "2024-02-29"),
        ("9007199254740993", 9007199254740993),
    ],
)
def test_a_scalar_loses_nothing_of_what_was_typed(typed, value):
    found = value_of(f"key: {typed}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_own_keys_beat_merged_ones_and_the_first_merge_wins():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 0\n  <<: [*a, *b]"
    assert value_of(text)["c"] == {"x": 0, "y": 1, "z": 2}


def test_each_value_knows_its_line():
    [_, parsed] = parse_yaml("a: 1\n---\n# nothing\n---\nb:\n  - x\n  - c: 1\n    d: 2\n")
    assert [parsed.lines.at(path) for path in ([], ["b", 1, "d"], ["b", 1, "absent"])] == [5, 8, 7]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("a: 1\nb: 2\na: 3", 3, 'repeats the key "a" of line 1'),
        ("kind: source\nname: a\nkind: tool", 3, "put a line with --- between two definitions"),
        ("apiVersion: v1\nkind: Secret\napiVersion: v1", 3, "put a line with --- between two definitions"),
        ("a:\n\tb: 1", 2, "tab"),
        ("a:\n  b: 1\n\tc: 2", 3, "tab"),
        ("a: 1\npassword: !hunter2", 2, "quote it"),
        ("a: 1\npassword: *hunter2", 2, "quote it"),
        ("a: 1\npassword: hunter2: x", 2, "not valid YAML"),
        ("statement: {{.x}}", 1, "quote a value that starts with {{"),
        ("a:\n  b:\xa01\n  c: 2", 3, "no-break space after a colon"),
        ("```yaml\na: 1\n```", 1, "Markdown fence"),
        ("a: 1\nb: \x00", 2, "control character"),
        ("[" * 100, 1, f"limit of {MAX_DEPTH} levels"),
        ("[" * 100_000, 1, "nest"),
        ("a: &a " + "[" * 60 + "]" * 60 + "\nb: [[[[[[*a]]]]]]", 2, f"limit of {MAX_DEPTH} levels"),
        (BOMB, 6, "aliases that expand past the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unreadable_text_gets_its_line_and_cause_but_never_a_value(text, line, words):
    with pytest.raises(YamlError) as raised:
        parse_yaml(text)
    assert raised.value.line == line
    assert words in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "big.yaml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(YamlError, match="larger than the limit of 32 MiB"):
        read_text(tmp_path / "big.yaml")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(tmp_path, encoding):
    (tmp_path / "t.yaml").write_text("a: café", encoding)
    with pytest.raises(YamlError, match="not UTF-8"):
        read_text(tmp_path / "t.yaml")


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(st.sampled_from([*"a1 \n\t:-[]{},&*!|>'\"#%?é", "<<", "---", "&a ", "*a", ": "])).map("".join)
)
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        assert all(parsed.value is not None for parsed in parse_yaml(text))
    except YamlError as error:
        assert error.line >= 1
