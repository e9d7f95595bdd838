"""Google's SDKs, unmodified."""

import json

import pytest
from toolbox_core import ToolboxClient
from toolbox_core.protocol import Protocol

from tests.support.npm import run_node
from tests.support.wire import VERSIONS

BASEL = [{"name": "Rhein"}, {"name": "Münster"}]


@pytest.mark.parametrize("version", VERSIONS)
async def test_toolbox_core_loads_a_toolset_and_calls_it(server, version):
    async with ToolboxClient(server.url, protocol=Protocol(version)) as client:
        [search] = await client.load_toolset("travel")
        assert json.loads(await search(city="Basel")) == BASEL
        assert json.loads(await search(city="Basel", stars=3)) == BASEL[0]
        assert await search(city="Bern", stars=5) == "null"


async def test_toolbox_core_passes_a_secure_parameter(server):
    async with ToolboxClient(server.url) as client:
        account = await client.load_tool("my_account", secure_params={"customer": "c-7"})
        assert json.loads(await account()) == {"customer": "c-7"}


async def test_toolbox_core_reads_a_truncated_result_as_json(server):
    async with ToolboxClient(server.url) as client:
        row, notice = json.loads(await (await client.load_tool("first_hotel"))(city="Basel"))
        assert (row, notice["truncated"]) == (BASEL[0], True)


async def test_toolbox_langchain_makes_tools_that_run(server):
    from toolbox_langchain import ToolboxClient

    async with ToolboxClient(server.url) as client:
        [search] = await client.aload_toolset("travel")
        assert json.loads(await search.ainvoke({"city": "Basel"})) == BASEL


def test_the_javascript_sdk_loads_a_toolset_and_calls_it(server):
    script = """
        import { ToolboxClient } from "@toolbox-sdk/core";
        const [search] = await new ToolboxClient(process.argv[1]).loadToolset("travel");
        console.log(await search({ city: "Basel" }));
    """
    run = run_node("--input-type=module", "--eval", script, server.url)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == BASEL
