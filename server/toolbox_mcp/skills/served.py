"""The tools of a running server, as the scripts of a skill."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec

from toolbox_mcp import client
from toolbox_mcp.skills.skill import SkillError, SkillScript

_TIMEOUT_SECONDS = 30


class _Auth(msgspec.Struct):
    claimed: dict[str, list[str]] = msgspec.field(name="toolbox/authParam", default={})
    required: list[str] = msgspec.field(name="toolbox/authInvoke", default=[])


class _Schema(msgspec.Struct):
    properties: dict[str, dict[str, Any]] = {}
    required: list[str] = []


class _Tool(msgspec.Struct):
    # The name becomes a file's name.
    name: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.-]{1,128}\Z")]
    schema: _Schema = msgspec.field(name="inputSchema")
    description: str = ""
    auth: _Auth = msgspec.field(name="_meta", default_factory=_Auth)


class _Listing(msgspec.Struct):
    tools: list[_Tool]


def toolset_url(url: str, toolset: str) -> str:
    """`url` is a server, its /mcp route, or one toolset."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc:
        raise SkillError("--url must be like http://host:5000/mcp/travel; a token goes in TOOLBOX_TOKEN")
    path = parts.path.rstrip("/") or "/mcp"
    if toolset and path.endswith("/mcp"):
        path += f"/{toolset}"
    return parts._replace(path=path, fragment="").geturl()


def name_in(url: str) -> str:
    """The toolset that a URL names, if any."""
    return urlsplit(url).path.partition("/mcp/")[2]


def served_scripts(url: str, environment: Mapping[str, str]) -> list[SkillScript]:
    token = environment.get("TOOLBOX_TOKEN", "").strip()
    headers = {"authorization": f"Bearer {token}"} if token else {}
    try:
        reply = asyncio.run(client.request(url, "tools/list", headers=headers, timeout=_TIMEOUT_SECONDS))
    except client.NoAnswer as error:
        raise SkillError(f"cannot list the tools at {url}: {error}") from None
    if "error" in reply.body:
        advice = "; put a token in TOOLBOX_TOKEN" if reply.status == 401 else ""
        raise SkillError(f"{url} refused: {reply.error}{advice}")
    try:
        listing = msgspec.convert(reply.body.get("result"), _Listing)
    except msgspec.ValidationError as error:
        raise SkillError(f"{url} answered with HTTP {reply.status} and no list of tools: {error}") from None
    return [
        SkillScript.of(
            tool.name,
            tool.description,
            msgspec.structs.asdict(tool.schema),
            tool.auth.claimed,
            tool.auth.required,
        )
        for tool in listing.tools
    ]
