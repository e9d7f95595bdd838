"""A file is read when its writer has closed it. Each test waits for the watch to say that it is waiting."""

import asyncio
import contextlib
import logging
import math
from functools import partial

import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.server import config_text
from toolbox_mcp.catalog.load.files import ConfigFiles
from toolbox_mcp.catalog.problems import UnreadableCatalog, file_problem
from toolbox_mcp.runtime import Runtime, RuntimeOptions
from toolbox_mcp.serving import watching
from toolbox_mcp.serving.reloading import Origin, files_origin, reload
from toolbox_mcp.serving.watching import Watch

HALF, REST = "DELETE FROM t", " WHERE id = 1"


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.005)


@contextlib.asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


@contextlib.asynccontextmanager
async def reads_of(folder):
    """Yields what each reload read. It never polls, so only an event can wake it."""
    reads, files = [], ConfigFiles(folder=folder)

    async def read():
        return " ".join(path.read_text() for path in files.paths())

    async def on_change():
        try:
            reads.append(await watch.read(read))
        except FileNotFoundError:
            reads.append("unreadable")

    with Watch(files_origin(files).paths, poll_seconds=3600) as watch:
        await watch.until_closed()
        async with running(watch.follow(on_change)):
            yield reads


@pytest.fixture
def folder(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(watching, "REMOVAL_SECONDS", math.inf)
    (tmp_path / "a.yaml").write_text("old")
    (tmp_path / "b.yaml").write_text("policy")
    return tmp_path


@pytest.fixture(params=["our own file", "another user's file"])
def owner(request, monkeypatch):
    if request.param != "our own file":
        monkeypatch.setattr(watching, "has_writer", lambda path: None)


def half_written(path):
    file = path.open("w")
    file.write(HALF)
    file.flush()
    return file


def deleted_and_made_again(path):
    path.unlink()
    return half_written(path)


def moved_to_a_backup_and_made_again(path):
    path.rename(path.with_suffix(".bak"))
    return half_written(path)


def beside_a_swap(path):
    file = half_written(path)
    path.with_name("draft").write_text("policy")
    path.with_name("draft").replace(path.with_name("b.yaml"))
    return file


def renamed_into_place_while_open(path):
    file = half_written(path.with_name("draft"))
    path.with_name("draft").replace(path)
    return file


@pytest.mark.parametrize(
    "begin",
    [
        half_written,
        deleted_and_made_again,
        moved_to_a_backup_and_made_again,
        beside_a_swap,
        renamed_into_place_while_open,
    ],
)
async def test_a_file_is_not_read_until_its_writer_closes_it(folder, owner, begin, caplog):
    async with reads_of(folder) as reads:
        with begin(folder / "a.yaml") as file:
            (folder / "unrelated").touch()
            await until(lambda: reads or "waiting for the program" in caplog.text)
            file.write(REST)
        await until(lambda: reads)
    assert reads == [f"{HALF}{REST} policy"]


async def test_a_new_file_in_the_folder_is_not_read_until_it_is_closed(folder, owner, caplog):
    async with reads_of(folder) as reads:
        with half_written(folder / "c.yaml") as file:
            await until(lambda: reads or "waiting for the program" in caplog.text)
            file.write(REST)
        await until(lambda: reads)
    assert reads == [f"old policy {HALF}{REST}"]


async def test_the_target_of_a_link_is_not_read_until_it_is_closed(folder, owner, tmp_path_factory, caplog):
    (target := tmp_path_factory.mktemp("elsewhere") / "target").write_text("old")
    (folder / "c.yaml").symlink_to(target)
    async with reads_of(folder) as reads:
        with deleted_and_made_again(target) as file:
            await until(lambda: reads or "waiting for the program" in caplog.text)
            file.write(REST)
        await until(lambda: reads)
    assert reads == [f"old policy {HALF}{REST}"]


async def test_the_first_read_waits_for_a_writer_that_began_before_the_server(folder, caplog):
    path = folder / "a.yaml"
    with half_written(path) as file:
        async with running(Watch(lambda: [path]).read(partial(asyncio.to_thread, path.read_text))) as first:
            await until(lambda: first.done() or "waiting for the program" in caplog.text)
            file.write(REST)
            file.close()
            assert await first == HALF + REST


async def test_the_folder_is_not_read_while_an_editor_has_moved_a_file_away(folder, caplog):
    async with reads_of(folder) as reads:
        (folder / "b.yaml").rename(folder / "b.yaml~")
        await until(lambda: reads or "b.yaml is gone" in caplog.text)
        (folder / "b.yaml").write_text("new policy")
        await until(lambda: reads)
    assert reads == ["old new policy"]


async def test_a_file_that_stays_away_is_dropped(folder, monkeypatch):
    monkeypatch.setattr(watching, "REMOVAL_SECONDS", 0)
    async with reads_of(folder) as reads:
        (folder / "b.yaml").unlink()
        await until(lambda: reads == ["old"])


async def test_each_file_that_is_renamed_into_place_is_read(folder, owner):
    async with reads_of(folder) as reads:
        for count in range(3):
            (folder / "draft").write_text(f"new{count}")
            (folder / "draft").replace(folder / "a.yaml")
            await until(lambda count=count: f"new{count} policy" in reads)


def swap_volume(volume, version, files):
    (volume / version).mkdir()
    for name, text in files.items():
        (volume / version / name).write_text(text)
    (volume / "..data_tmp").symlink_to(version)
    (volume / "..data_tmp").replace(volume / "..data")


async def test_a_volume_that_the_kubelet_swaps_is_read_only_with_all_its_files(tmp_path, owner):
    swap_volume(tmp_path, "..1", {"a.yaml": "old"})
    (tmp_path / "a.yaml").symlink_to("..data/a.yaml")
    async with reads_of(tmp_path) as reads:
        swap_volume(tmp_path, "..2", {"a.yaml": "new", "b.yaml": "policy"})
        await until(lambda: reads)
        (tmp_path / "b.yaml").symlink_to("..data/b.yaml")
        await until(lambda: len(reads) > 1)
    assert reads == ["unreadable", "new policy"]


async def test_a_read_under_which_the_file_changed_is_made_again(folder):
    path = folder / "a.yaml"

    async def read():
        text = path.read_text()
        if text == "old":
            path.write_text("newer")
        return text

    assert await Watch(lambda: [path]).read(read) == "newer"


async def test_a_reload_that_meets_a_passing_read_error_is_retried_and_logged_once(tmp_path, caplog):
    (path := tmp_path / "tools.yaml").write_text(config_text([MEMORY, sqlite_tool("one")]))
    files = files_origin(ConfigFiles((path,)))
    faults = [UnreadableCatalog(file_problem(path, "cannot be read")), OSError("too many open files")]

    def read():
        if faults:
            raise faults.pop(0)
        return files.read()

    origin, watch = Origin(read, files.paths), Watch(files.paths)
    async with contextlib.aclosing(Runtime(RuntimeOptions())) as runtime:
        await reload(runtime, origin, watch)
        async with running(watch.follow(partial(reload, runtime, origin, watch))):
            await until(lambda: "one" in runtime.snapshot.catalog.tools)
    assert caplog.text.count("keeping the last catalog") == 1
