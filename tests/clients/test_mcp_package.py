"""The official Python client, on each transport and in both eras."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.types import ElicitResult

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.server import BIN
from tests.support.wire import HANDSHAKE, STATELESS

TRANSPORTS = {
    "http": lambda server: f"{server.url}/mcp",
    "sse": lambda server: sse_client(f"{server.url}/mcp/sse"),
    "stdio": lambda server: StdioServerParameters(
        command=str(BIN / "toolbox-mcp"), args=["--stdio", "--config", str(server.config)]
    ),
}
ERAS = {"legacy": HANDSHAKE, "auto": STATELESS}


def names(result):
    return [block.text for block in result.content]


@pytest.mark.parametrize("mode", ERAS)
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_the_client_uses_tools_prompts_and_resources_and_confirms(server, transport, mode):
    questions = []

    async def person(_context, question):
        questions.append(question.message)
        return ElicitResult(action="accept" if "Bern" in question.message else "decline", content={})

    async with Client(TRANSPORTS[transport](server), mode=mode, elicitation_callback=person) as client:
        assert client.protocol_version == ERAS[mode]
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert listed == ["book_hotel", "first_hotel", "search_hotels"]
        assert names(await client.call_tool("search_hotels", {"city": "Bern"})) == ['{"name":"Bär"}']
        first = await client.call_tool("first_hotel", {"city": "Bern"})
        assert first.structured_content == {"rows": [{"name": "Bär"}]}
        assert (await client.get_prompt("plan")).messages[0].content.text == "Plan a trip."
        assert (await client.read_resource("text://guide")).contents[0].text == "Book early."

        assert names(await client.call_tool("book_hotel", {"city": "Bern"})) == ['{"name":"Bär"}']
        assert (await client.call_tool("book_hotel", {"city": "Basel"})).is_error
        assert questions == ['Book in "Bern"?', 'Book in "Basel"?']


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_clients_of_both_eras_hear_that_the_tools_changed(serve, catalog, transport):
    server = serve(catalog)
    heard = asyncio.Queue()
    async with (
        asyncio.timeout(60),
        Client(TRANSPORTS[transport](server), mode="legacy", message_handler=heard.put) as older,
        Client(TRANSPORTS[transport](server)) as newer,
        newer.listen(tools_list_changed=True) as changes,
    ):
        await older.list_tools()
        await newer.list_tools()
        await asyncio.to_thread(server.rewrite, catalog.replace("first_hotel", "top_hotel"))
        # A notice may come first for the outputSchema, which is typed once the database has answered.
        for client, hear in ((older, heard.get), (newer, aiter(changes).__anext__)):
            while True:
                await hear()
                if "top_hotel" in [tool.name for tool in (await client.list_tools()).tools]:
                    break


@pytest.mark.parametrize("transport", ["sse", "stdio"])
async def test_an_edit_while_the_question_is_open_voids_the_answer_in_both_eras(serve, transport):
    def catalog(number):
        asking = sqlite_tool("pay", f"SELECT {number} AS n", confirm={"message": "Pay?"})
        return [MEMORY, asking | {"description": str(number)}]

    server = serve(catalog(0))
    for number, mode in enumerate(ERAS, 1):
        asked, edited = asyncio.Event(), asyncio.Event()

        async def person(_context, _question, asked=asked, edited=edited):
            asked.set()
            await edited.wait()
            return ElicitResult(action="accept", content={})

        async with (
            asyncio.timeout(60),
            Client(TRANSPORTS[transport](server), mode=mode, elicitation_callback=person) as client,
        ):
            paying = asyncio.create_task(client.call_tool("pay"))
            await asked.wait()
            await asyncio.to_thread(server.rewrite, catalog(number))
            while (await client.list_tools(cache_mode="bypass")).tools[0].description != str(number):
                pass
            edited.set()
            assert "was changed after the question was asked" in names(await paying)[0]
            assert names(await client.call_tool("pay")) == [f'{{"n":{number}}}']
