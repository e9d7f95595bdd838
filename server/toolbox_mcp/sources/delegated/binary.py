"""Finds the binary that the `toolbox-server` package carries."""

from importlib.util import find_spec
from pathlib import Path

NOT_INSTALLED = (
    "needs Google's Toolbox binary: install toolbox-operator[delegated], or use the image's delegated variant"
)


def find_binary() -> Path | None:
    spec = find_spec("toolbox_server")
    if spec is None or spec.origin is None:
        return None
    binary = Path(spec.origin).parent / "bin" / "toolbox"
    return binary if binary.is_file() else None
