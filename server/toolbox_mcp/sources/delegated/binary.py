"""Toolbox's binary, from the `toolbox-server` package, and the prebuilt configurations inside it.

They are read out as text, since no command prints them, and so pass the same checks as any other definition.
"""

import mmap
import struct
from importlib.util import find_spec
from pathlib import Path

from toolbox_mcp.sources import registry
from toolbox_mcp.sources.delegated.names import PREBUILT_NAMES

NOT_INSTALLED = (
    "needs Google's Toolbox binary: install toolbox-operator[delegated], or use the image's delegated variant"
)

_LOADED_SEGMENT = 1


def find_binary() -> Path | None:
    spec = find_spec("toolbox_server")
    if spec is None or spec.origin is None:
        return None
    binary = Path(spec.origin).parent / "bin" / "toolbox"
    return binary if binary.is_file() else None


def prebuilt_text(name: str) -> str:
    """A tools.yaml with its `${VAR}`s. Raises LookupError."""
    if name not in PREBUILT_NAMES:
        native = ", ".join(registry.PREBUILT_NAMES)
        raise LookupError(f"is unknown; choose {native} or {', '.join(sorted(PREBUILT_NAMES))}")
    binary = find_binary()
    if binary is None:
        raise LookupError(NOT_INSTALLED)
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        if image[:4] != b"\x7fELF":
            raise LookupError("is delegated, which works only on Linux")
        return _embedded_file(image, f"tools/{name}.yaml".encode()).decode()


def _embedded_file(image: mmap.mmap, path: bytes) -> bytes:
    """Go's embed.FS holds, for each file, the address and length of its name and then of its content."""
    (table,) = struct.unpack_from("<Q", image, 32)
    entry_size, count = struct.unpack_from("<HH", image, 54)
    headers = [struct.unpack_from("<IIQQQQ", image, table + place * entry_size) for place in range(count)]
    for kind, _, start, address, _, size in headers:
        if kind != _LOADED_SEGMENT or (name_at := image.find(path, start, start + size)) < 0:
            continue
        shift = address - start
        if (entry := image.find(struct.pack("<QQ", name_at + shift, len(path)))) >= 0:
            content, length = struct.unpack_from("<QQ", image, entry + 16)
            return image[content - shift : content - shift + length]
    raise LookupError("is not in the installed Toolbox binary; install toolbox-operator[delegated] again")
