"""Where a server's catalog comes from, and loading it again when its files change."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from toolbox_mcp.catalog import rendered
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.load.guards import TypeGuards
from toolbox_mcp.catalog.model import CatalogInput
from toolbox_mcp.catalog.problems import UnreadableCatalog, file_problem
from toolbox_mcp.runtime import Runtime
from toolbox_mcp.runtime.reloading import in_background
from toolbox_mcp.serving.watching import Watch
from toolbox_mcp.telemetry import instruments

logger = logging.getLogger(__name__)


class Origin(msgspec.Struct, frozen=True):
    read: Callable[[], CatalogInput]
    """Raises UnreadableCatalog."""
    paths: Callable[[], Iterable[Path]]
    """The files to watch, and the folders in which more may appear."""
    may_arrive_late: bool = False
    """Start unready and wait, where an unreadable catalog would otherwise end the process."""


def files_origin(files: ConfigFiles) -> Origin:
    def read() -> CatalogInput:
        # From the files' times and not their text, which may hold a password that a hash would give away.
        times = [path.stat().st_mtime_ns for path in files.paths() if path.exists()]
        revision = hashlib.sha256(repr(times).encode()).hexdigest()[:12]
        return CatalogInput(files.read(os.environ), files.sandbox, revision)

    return Origin(read, lambda: [*files.paths(), *filter(None, [files.folder])])


def rendered_origin(folder: Path) -> Origin:
    names = (rendered.CATALOG_KEY, rendered.GZIPPED_CATALOG_KEY, rendered.CREDENTIALS_KEY)
    paths = [folder / name for name in names]
    guard = TypeGuards(os.environ).applied_to

    def read() -> CatalogInput:
        found = rendered.read_rendered(folder)
        last_good = {key: guard(document) for key, document in found.last_good.items()}
        return replace(found, documents=list(map(guard, found.documents)), last_good=last_good)

    return Origin(read, lambda: paths, may_arrive_late=True)


async def read_whole(origin: Origin, watch: Watch) -> CatalogInput:
    """Raises UnreadableCatalog."""
    return await watch.read(partial(in_background, origin.read))


async def reload(runtime: Runtime, origin: Origin, watch: Watch) -> None:
    """A failure is reported once for each change."""
    try:
        await runtime.load(await read_whole(origin, watch))
    except Exception as error:
        unexpected = [file_problem("", "the catalog could not be built; the server's log says why")]
        runtime.refusal = error.problems if isinstance(error, UnreadableCatalog) else unexpected
        if watch.failures == 0:
            if isinstance(error, UnreadableCatalog):
                logger.warning("keeping the last catalog: %s", error)
            else:
                logger.exception("keeping the last catalog: the new one could not be built")
            instruments.CATALOG_RELOADS.add("failed")
        watch.retry()
    else:
        runtime.refusal = ()
        instruments.CATALOG_RELOADS.add("ok")
