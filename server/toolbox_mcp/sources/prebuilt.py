"""The configurations behind `--prebuilt`, each a tools.yaml kept beside its engine."""

from pathlib import Path

PREBUILT_NAMES = ("mysql", "postgres", "sqlite")


def prebuilt_text(name: str) -> str:
    """The tools.yaml of that name, with its variables unexpanded."""
    if name not in PREBUILT_NAMES:
        raise LookupError(f"there is no prebuilt configuration {name!r}; choose {', '.join(PREBUILT_NAMES)}")
    return (Path(__file__).parent / name / "prebuilt.yaml").read_text("utf-8")
