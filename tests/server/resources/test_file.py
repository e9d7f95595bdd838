import asyncio

from toolbox_mcp.plugin import BuildContext, Sandbox
from toolbox_mcp.resources import file
from toolbox_mcp.resources.file import FileResourceConfig, build_file


def reading(path):
    config = FileResourceConfig.model_validate({"name": "rules", "type": "file", "path": path.name})
    return asyncio.create_task(
        build_file(config, BuildContext(Sandbox(path.parent), None, [])).read(None, None)
    )


async def test_a_file_is_served_once_its_writer_has_closed_it(tmp_path, monkeypatch):
    path, look = tmp_path / "rules.md", file.hold_off_writers

    def look_and_then_finish(descriptor):
        answer = look(descriptor)
        if not writer.closed:
            writer.write(" who has a receipt")
            writer.close()
        return answer

    monkeypatch.setattr(file, "hold_off_writers", look_and_then_finish)
    with path.open("w") as writer:
        print("Refund everyone", end="", file=writer, flush=True)
        assert await reading(path) == "Refund everyone who has a receipt"


async def test_a_file_that_is_never_closed_is_served_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_MOST_READS", 2)
    with (path := tmp_path / "log.txt").open("w") as log:
        print("line", file=log, flush=True)
        assert (
            await reading(path)
            == "line\n\n\n[The file is still being written, so this may be only its start]"
        )
