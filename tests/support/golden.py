"""Compares generated text with a committed file. `UPDATE_GOLDEN=1` rewrites the file, for review."""

import os


def assert_matches(path, text):
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(text, "utf-8")
    assert path.read_text("utf-8") == text, f"{path} is stale; run this test with UPDATE_GOLDEN=1"
