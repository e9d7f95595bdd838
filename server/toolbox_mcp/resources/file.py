"""Resources that are text files: one named file, or those that a template's folders hold."""

import asyncio
import codecs
import os
import re
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from pydantic import Field

from toolbox_mcp.budget import BUDGET
from toolbox_mcp.plugin import BuildContext, Call, ConfigError, Resource, ResourceConfig, Sandbox, ToolError
from toolbox_mcp.plugin.documents import template_variables
from toolbox_mcp.plugin.model import ByteSize
from toolbox_mcp.secrets import is_private_file, sets_password
from toolbox_mcp.writers import hold_off_writers

_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".html": "text/html",
    ".json": "application/json",
    ".md": "text/markdown",
    ".sql": "text/plain",
    ".txt": "text/plain",
    ".xml": "application/xml",
    ".yaml": "application/yaml",
    ".yml": "application/yaml",
}
_EXTENSIONS = f"only files that end in {', '.join(_MEDIA_TYPES)} are served"
_PRIVATE = "configuration and credential files are never served"
# A second spelling of a path would get past the template's own folder, and past a policy on the path.
_DETOUR = re.compile(r"(^|/)\.(\.|/|$)|/(/|$)")
_BETWEEN_READS = 0.05
_MOST_READS = 100
_UNFINISHED = "[The file is still being written, so this may be only its start]"


class FileResourceConfig(ResourceConfig):
    """One text file, or with a uriTemplate, the text files under some folders."""

    path: str | None = Field(None, description="The file, relative to the configuration. Not for a template.")
    allowed_paths: tuple[str, ...] = Field(
        (), description="The folders that a template may read. Default: the configuration's folder."
    )
    max_size: ByteSize = Field(5 << 20, description="Cut the text after this many bytes. Default 5MiB.")


def build_file(config: FileResourceConfig, context: BuildContext) -> Resource:
    if config.uri_template:
        return _file_template(config, config.uri_template, context)
    if config.path is None:
        raise ConfigError("is required: the file to serve", "path")
    if config.allowed_paths:
        raise ConfigError("applies only to a resource with a uriTemplate", "allowedPaths")
    path, sandbox = config.path, context.sandbox
    real = sandbox.resolve(path, "path")
    media_type = _MEDIA_TYPES.get(Path(path).suffix.lower())
    if media_type is None:
        raise ConfigError(_EXTENSIONS, "path")
    # The operator judges a confined definition too, and has none of the pod's files.
    if not sandbox.confined and not os.path.isfile(real):
        raise ConfigError(f"{real} is not a file", "path")
    if is_private_file(real, "" if sandbox.confined else _start_of(real)):
        raise ConfigError(f"{_PRIVATE}; copy what clients may see into another file", "path")
    size = min(real.stat().st_size, config.max_size) if os.path.isfile(real) else None

    async def read(source: None, call: Call) -> str:
        text = await _read_whole(lambda: sandbox.resolve(path), config.max_size)
        if is_private_file(Path(path), text):
            raise ToolError(_PRIVATE)
        return text

    return Resource(read, media_type, size)


def _start_of(path: Path) -> str:
    """Enough to tell at load what each read would refuse."""
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 16)
    return ""


def _file_template(config: FileResourceConfig, uri_template: str, context: BuildContext) -> Resource:
    if not uri_template.startswith("file://") or template_variables(config) != ["path"]:
        raise ConfigError("must start with file:// and hold {path} as its one variable", "uriTemplate")
    if config.path is not None:
        raise ConfigError("a template reads the path in its address; list folders under allowedPaths", "path")
    sandbox = context.sandbox
    for place, folder in enumerate(config.allowed_paths):
        if "\0" in folder or sandbox.confined:
            sandbox.resolve(folder, "allowedPaths", place)
    folders = [sandbox.folder / folder for folder in config.allowed_paths or (".",)]
    before, _, rest = uri_template.removeprefix("file://").partition("{")
    before, after = unquote(before), unquote(rest.partition("}")[2])

    async def read(source: None, call: Call) -> str:
        if _DETOUR.search(before[-1:] + call.arguments["path"]):
            raise ToolError("the path cannot have a ., .. or empty segment")
        path = f"{before}{call.arguments['path']}{after}"
        text = await _read_whole(lambda: _locate(path, folders, sandbox), config.max_size)
        # The author has not looked at this file, so one that merely sets a password is withheld too.
        real = sandbox.resolve(path)
        if is_private_file(real, text) or sets_password(real, text):
            raise ToolError(_PRIVATE)
        return text

    return Resource(read, _MEDIA_TYPES.get(Path(f"file{after}").suffix.lower(), "text/plain"))


def _locate(path: str, folders: Sequence[Path], sandbox: Sandbox) -> Path:
    """Refuses before it looks for the file, so that a refusal says nothing of what exists."""
    asked, real = sandbox.folder / path, sandbox.resolve(path)
    for folder in folders:
        root = folder.resolve()
        if not real.is_relative_to(root):
            continue
        # A Kubernetes volume links each file into a folder such as ..2026_01_01, which hides nothing.
        names = [name for name in real.relative_to(root).parts if not name.startswith("..")]
        if any(name.startswith(".") for name in (*names, asked.name)):
            raise ToolError("hidden files are not served")
        if is_private_file(asked) or is_private_file(real):
            raise ToolError(_PRIVATE)
        if real.suffix.lower() not in _MEDIA_TYPES:
            raise ToolError(_EXTENSIONS)
        return real
    raise ToolError("the path is outside the folders that this resource may read")


async def _read_whole(locate: Callable[[], Path], max_size: int) -> str:
    """Waits for a writer to close the file. A log is never closed, so the wait ends, and the text says so."""
    for _ in range(_MOST_READS):
        data, size, is_being_written = await asyncio.to_thread(_read, locate, max_size)
        if not is_being_written:
            break
        await asyncio.sleep(_BETWEEN_READS)
    is_cut = size > len(data)
    text = _text(data, is_whole=not (is_cut or is_being_written))
    if is_cut:
        return f"{text}\n\n[Truncated at the limit of {len(data)} bytes]"
    return f"{text}\n\n{_UNFINISHED}" if is_being_written else text


def _read(locate: Callable[[], Path], max_size: int) -> tuple[bytes, int, bool]:
    """The start of the file, its size, and whether it is being written."""
    try:
        # Without O_NONBLOCK, opening a named pipe would hold this thread for ever.
        descriptor = os.open(locate(), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except ConfigError:
        raise ToolError("the path is outside the folders that this resource may read") from None
    except PermissionError:
        raise ToolError("the server has no permission to read the file") from None
    except (OSError, RuntimeError):
        raise FileNotFoundError from None
    details = os.fstat(descriptor)
    if not stat.S_ISREG(details.st_mode):
        os.close(descriptor)
        raise FileNotFoundError
    with open(descriptor, "rb") as file:
        has_writer = hold_off_writers(descriptor) is False
        data = file.read(min(max_size, BUDGET.most_bytes + 1, details.st_size))
        after = os.fstat(descriptor)
    has_changed = (after.st_size, after.st_mtime_ns) != (details.st_size, details.st_mtime_ns)
    return data, details.st_size, has_writer or has_changed


def _text(data: bytes, is_whole: bool) -> str:
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data, final=is_whole)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise ToolError("the file is not UTF-8 text")
    return text
