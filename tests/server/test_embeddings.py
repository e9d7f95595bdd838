"""Searches and `embeddedBy`, with a real model on loopback."""

import json

import pytest

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.embedding_server import API_KEY, DIMENSION, EmbeddingServer, vector_of
from tests.support.ports import free_port
from toolbox_mcp.plugin import SourceError
from toolbox_mcp.search import Entry, Index, meaning

ENTRIES = [Entry("listInvoices", "Unpaid bills."), Entry("forecast", "Rain and temperature for tomorrow.")]
SETTINGS = {"kind": "settings", "searchEmbeddings": "minilm"}
VECTOR = sqlite_tool("vector", "SELECT ? AS v", parameter("text", embeddedBy="minilm", required=False))


@pytest.fixture
def api():
    with EmbeddingServer() as started:
        yield started


def model_of(api, confined=False, **changes):
    return catalog_of(api.document(**changes), SETTINGS, confined=confined).search_model


def test_a_server_searches_by_meaning_embeds_arguments_and_outlives_the_model(api, serve):
    tools = [sqlite_tool(name, description=text) for name, text in ENTRIES]
    server = serve(
        [MEMORY, api.document(), SETTINGS, VECTOR, *tools, {"kind": "group", "discovery": "search"}]
    )

    def best(query):
        return [each["name"] for each in server.rows("find_tools", query=query, limit=1)[0]]

    assert best("do I need an umbrella") == ["forecast"]
    assert server.rows("vector", text="Zürich") == [{"v": vector_of("Zürich")}]
    assert server.rows("vector") == [{"v": None}]

    api.answer = 500, {"error": API_KEY}
    assert (best("do I need an umbrella"), best("rain")) == ([], ["forecast"])
    told = server.error("vector", text="a")
    assert told == 'the embedding model "minilm" gave no vector, so the tool was not run'
    assert "searching by words alone" in server.logs()
    assert "status 500" in server.logs()
    assert API_KEY not in server.logs() + json.dumps(server.status())


async def test_after_an_edit_only_the_changed_texts_are_sent(api):
    first = catalog_of(api.document(), SETTINGS).search_model
    await Index(ENTRIES).search("money", first)
    api.texts.clear()
    assert next(iter(await Index([*ENTRIES, Entry("new_one", "Trains.")]).search("money", first))) == 0
    assert api.texts == ["new one: Trains.", "money"]


async def test_a_model_that_failed_is_left_alone_and_then_used_again(api, monkeypatch):
    index, model = Index(ENTRIES), model_of(api)
    api.answer = 503, {}
    assert await index.search("umbrella", model) == {}
    api.answer, api.texts = None, []
    assert (await index.search("umbrella", model), api.texts) == ({}, [])
    monkeypatch.setattr(meaning._memories[model], "rests_until", 0)
    assert list(await index.search("umbrella", model)) == [1, 0]


LONG = {
    "Russian": "Список заказов покупателя. " * 37,
    "Japanese": "注文の一覧を返します。" * 90,
    "columns": "a_1, b_2, " * 100,
}


@pytest.mark.parametrize("text", LONG.values(), ids=LONG)
async def test_a_text_past_the_models_tokens_is_shortened_for_a_search_and_refused_as_an_argument(api, text):
    index, model = Index([*ENTRIES, Entry("long", text)]), model_of(api)
    with pytest.raises(SourceError, match="may be too long") as raised:
        await model.embed([text])
    assert "tokens) is too large to process" in raised.value.detail
    assert list(await index.search(text, model)) in ([2, 0, 1], [2, 1, 0])
    assert next(iter(await index.search("umbrella", model))) == 1


async def test_a_refused_query_is_kept_from_the_log_and_costs_other_searches_nothing(api, caplog):
    index, model = Index(ENTRIES), model_of(api)
    await index.search("money", model)
    api.answer = 400, {"error": "cannot read: private rain"}
    assert list(await index.search("private rain", model)) == [1]
    assert "cannot read" in caplog.text
    assert "private" not in caplog.text
    api.answer = None
    assert list(await index.search("umbrella", model)) == [1, 0]


async def test_a_busy_model_is_asked_again_three_times(api):
    api.busy_for = 3
    assert await model_of(api).embed(["a"]) == [vector_of("a")]
    api.busy_for = 4
    with pytest.raises(SourceError) as raised:
        await model_of(api).embed(["a"])
    assert "status 429" in raised.value.detail


async def test_a_search_does_not_wait_for_a_slow_model(api, monkeypatch):
    monkeypatch.setattr(meaning, "PATIENCE_SECONDS", 0)
    assert list(await Index(ENTRIES).search("rain", model_of(api))) == [1]


@pytest.mark.parametrize(
    ("changes", "answer", "why"),
    [
        ({"apiKey": "wrong-canary"}, None, "status 401"),
        ({"apiKey": "two\ncanary"}, None, "failed"),
        ({"dimension": 8}, None, f"{DIMENSION} numbers, and not of 8"),
        ({}, (200, {"data": [{"index": 0, "embedding": "AAAA"}]}), "not a list of embeddings"),
        ({}, (200, {"data": [{"index": 0, "embedding": []}]}), "0 numbers"),
        ({}, (200, {"data": []}), "one embedding for each text"),
        ({}, (307, {}), "status 307"),
    ],
)
async def test_a_faulty_reply_is_refused_with_its_cause_and_without_the_key(api, changes, answer, why):
    api.answer = answer
    with pytest.raises(SourceError) as raised:
        await model_of(api, **changes).embed(["a"])
    assert why in raised.value.detail
    assert "canary" not in raised.value.detail


async def test_a_sources_model_cannot_reach_the_pod_itself(api):
    with pytest.raises(SourceError) as raised:
        await model_of(api, confined=True).embed(["a"])
    assert "cannot reach loopback" in raised.value.detail
    assert api.texts == []


MODEL = {"kind": "embeddingModel", "name": "minilm", "type": "openai", "model": "m"}
SOUND = MODEL | {"baseUrl": f"http://127.0.0.1:{free_port()}/v1"}
GEMINI = {"kind": "embeddingModel", "name": "other", "type": "gemini", "model": "m"}


@pytest.mark.parametrize(
    ("model", "parameters", "fault"),
    [
        (MODEL, [], '"minilm" is invalid'),
        (MODEL | {"baseUrl": "http://me:canary@models.test"}, [], "baseUrl"),
        (SOUND, [parameter("n", "integer", embeddedBy="minilm")], "must be a string"),
        (SOUND, [parameter("n", embeddedBy="other")], "a delegated tool cannot use"),
    ],
)
def test_a_tool_that_could_not_be_given_its_vector_is_not_served(model, parameters, fault):
    bound = [*VECTOR["parameters"], *parameters]
    tool = VECTOR | {"parameters": bound, "statement": f"SELECT {', '.join('?' for _ in bound)}"}
    catalog = catalog_of(MEMORY, model, GEMINI, tool)
    said = " ".join(messages(catalog))
    assert not catalog.tools
    assert fault in said
    assert "canary" not in said


@pytest.mark.parametrize("name", ["absent", "other"])
def test_settings_that_name_no_native_model_warn_and_refuse_nothing(name):
    catalog = catalog_of(GEMINI, SETTINGS | {"searchEmbeddings": name})
    assert (catalog.search_model, messages(catalog)) == (None, [])
    assert "searches go by words alone" in messages(catalog, "warning")[0]
