import asyncio

from toolbox_mcp.plugin import BuildContext, Sandbox
from toolbox_mcp.resources.file import FileResourceConfig, build_file


def reading(path):
    config = FileResourceConfig.model_validate({"name": "rules", "type": "file", "path": path.name})
    return asyncio.create_task(
        build_file(config, BuildContext(Sandbox(path.parent), None, [])).read(None, None)
    )


async def test_a_file_that_is_being_rewritten_is_served_whole(tmp_path):
    (path := tmp_path / "rules.md").write_text("Refund everyone")
    read = reading(path)
    await asyncio.sleep(0.1)
    path.write_text("Refund everyone who has a receipt")
    assert await read == "Refund everyone who has a receipt"


async def test_a_file_that_never_settles_is_served_as_it_is(tmp_path):
    (path := tmp_path / "log.txt").write_text("line\n")
    read = reading(path)
    async with asyncio.timeout(20):
        with path.open("a", buffering=1) as log:
            while not read.done():
                log.write("line\n")
                await asyncio.sleep(0.05)
    assert read.result().startswith("line\n")
