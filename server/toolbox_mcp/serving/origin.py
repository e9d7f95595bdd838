"""Where a server's catalog comes from, and loading it again when that changes."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from toolbox_mcp.catalog import rendered
from toolbox_mcp.catalog.files import ConfigFiles, UnreadableCatalog
from toolbox_mcp.catalog.rendered import Reading
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.runtime.background import in_background
from toolbox_mcp.telemetry import instruments

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Origin:
    read: Callable[[], Reading]
    """Raises UnreadableCatalog."""
    paths: Callable[[], Iterable[Path]]
    """The files to watch, and the folders in which more may appear."""
    may_arrive_late: bool = False
    """Start unready and wait, where an unreadable catalog would otherwise end the process."""


def files_origin(files: ConfigFiles) -> Origin:
    def read() -> Reading:
        # From the files' times and not their text, which may hold a password that a hash would give away.
        times = [path.stat().st_mtime_ns for path in files.paths() if path.exists()]
        revision = hashlib.sha256(repr(times).encode()).hexdigest()[:12]
        return Reading(files.read(os.environ), files.sandbox, revision)

    return Origin(read, lambda: [*files.paths(), *filter(None, [files.folder])])


def rendered_origin(folder: Path) -> Origin:
    names = (rendered.CATALOG_KEY, rendered.GZIPPED_CATALOG_KEY, rendered.CREDENTIALS_KEY)
    return Origin(lambda: rendered.read_rendered(folder), lambda: [folder / name for name in names], True)


async def reload(runtime: Runtime, origin: Origin) -> None:
    try:
        await runtime.load(await in_background(origin.read))
    except UnreadableCatalog as error:
        logger.warning("keeping the last catalog: %s", error)
    except Exception:
        logger.exception("keeping the last catalog: the new one could not be built")
    else:
        instruments.CATALOG_RELOADS.add("ok")
        return
    instruments.CATALOG_RELOADS.add("failed")
