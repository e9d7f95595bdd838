"""Embedding models behind the `/embeddings` API that OpenAI, Ollama, vLLM and llama.cpp serve."""

import asyncio
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import msgspec
from pydantic import Field

from toolbox_mcp.access.errors import Unavailable, UnexpectedStatus
from toolbox_mcp.access.outbound import fetch_json
from toolbox_mcp.plugin import Call, Model, Result, Sandbox, Secret, SourceError, Text, Tool, ToolError
from toolbox_mcp.plugin.call import Embedder
from toolbox_mcp.search.meaning import TextRefused
from toolbox_mcp.secrets import redacted

logger = logging.getLogger(__name__)

NATIVE_MODEL_TYPE = "openai"
_TIMEOUT_SECONDS = 30.0
_RETRY_SECONDS = (0.5, 1.0, 2.0)
_LONGEST_RETRY_SECONDS = 20
_LONGEST_REASON = 300
# llama.cpp and Ollama call a text that does not fit an error of their own, with status 500.
_DOES_NOT_FIT = re.compile("too large|context (size|length)")


class OpenAIModelConfig(Model):
    name: str = Field(min_length=1, description="The name that embeddedBy and searchEmbeddings refer to.")
    type: Literal["openai"] = Field(description="The API that it speaks.")
    base_url: str = Field(
        pattern=r"^https?://[^\s/@?#]+(/[^\s?#]*)?$", description="What precedes /embeddings."
    )
    model: Text = Field(min_length=1, description="The model's name on that server.")
    api_key: Secret | None = Field(None, description="Sent as a bearer token.")
    dimension: int | None = Field(None, gt=0, description="The length of vector to ask for.")


class _Embedding(msgspec.Struct):
    index: int
    embedding: list[float]


class OpenAIModel:
    def __init__(self, config: OpenAIModelConfig, sandbox: Sandbox) -> None:
        self._config = config
        self._confined = sandbox.confined

    async def embed(self, texts: Sequence[str]) -> Sequence[Sequence[float]]:
        config = self._config
        key = config.api_key.get_secret_value().strip() if config.api_key else ""
        message = f'the embedding model "{config.name}" gave no vector'
        try:
            return _vectors(await self._ask_patiently(texts, key), len(texts), config.dimension)
        except UnexpectedStatus as error:
            why = f"{error}{_reason(error, [key, *texts])}"
            if error.status in (400, 413, 422) or (error.status == 500 and _DOES_NOT_FIT.search(error.body)):
                message = (
                    f'the embedding model "{config.name}" refused the text, which may be too long for it'
                )
                raise TextRefused(message, f"{message}: {why}") from None
        except Unavailable as error:
            why = str(error)
        except TimeoutError:
            why = "it did not answer in time"
        raise SourceError(message, f"{message}: {why}")

    async def _ask_patiently(self, texts: Sequence[str], key: str) -> dict[str, Any]:
        for seconds in _RETRY_SECONDS:
            try:
                return await self._ask(texts, key)
            except UnexpectedStatus as error:
                wait = float(error.retry_after) if error.retry_after.isdecimal() else seconds
                if error.status != 429 or wait > _LONGEST_RETRY_SECONDS:
                    raise
                await asyncio.sleep(wait)
        return await self._ask(texts, key)

    async def _ask(self, texts: Sequence[str], key: str) -> dict[str, Any]:
        config = self._config
        size = {"dimensions": config.dimension} if config.dimension else {}
        return await fetch_json(
            "POST",
            f"{config.base_url.rstrip('/')}/embeddings",
            confined=self._confined,
            timeout=_TIMEOUT_SECONDS,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            json={"model": config.model, "input": list(texts), **size},
        )


def _reason(error: UnexpectedStatus, sent: Sequence[str]) -> str:
    """The server's own words for the log, without what it was sent."""
    # A refusal of the key may quote a part of it, which could not be found and removed.
    if error.status in (401, 403) or not error.body.strip():
        return ""
    return f": {' '.join(redacted(error.body[:_LONGEST_REASON], sent).split())}"


def _vectors(reply: Mapping[str, Any], count: int, dimension: int | None) -> list[list[float]]:
    try:
        data = sorted(msgspec.convert(reply.get("data"), list[_Embedding]), key=lambda each: each.index)
    except msgspec.ValidationError:
        raise Unavailable("its reply is not a list of embeddings") from None
    if [each.index for each in data] != list(range(count)):
        raise Unavailable("its reply does not hold one embedding for each text")
    wanted = dimension or len(data[0].embedding) or 1
    if wrong := [each for each in data if len(each.embedding) != wanted]:
        raise Unavailable(f"it sent a vector of {len(wrong[0].embedding)} numbers, and not of {wanted}")
    return [each.embedding for each in data]


def with_embedded_arguments(tool: Tool, models: Mapping[str, Embedder]) -> Tool:
    """The tool, given `[0.1,0.2,…]` in place of the text of each parameter that `models` has by name."""

    async def run(source: Any, call: Call) -> Result:
        vectors = {}
        for name, model in models.items():
            if (text := call.arguments[name]) is None:
                continue
            try:
                [vector] = await model.embed([text])
            except SourceError as error:
                logger.warning("%s", error.detail)
                # The tool's source is not at fault, and was sent nothing.
                raise ToolError(f"{error}, so the tool was not run") from None
            vectors[name] = msgspec.json.encode(vector).decode()
        call.arguments = {**call.arguments, **vectors}
        return await tool.run(source, call)

    return replace(tool, run=run)
