"""Does what a client with no token would: lists each Toolset, and follows a challenge to the provider."""

import re
import ssl
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from toolbox_mcp.facade.client import NoAnswer, Reply, request
from toolbox_operator.api.kinds import ACCESS_POLICY, TOOLSET
from toolbox_operator.api.objects import Object
from toolbox_operator.render.children.network import base_of
from toolbox_operator.workbench.doctor.diagnosis import Diagnosis
from toolbox_operator.workbench.endpoints import Endpoint, forwarded

_MOST_BYTES = 16 * 1024 * 1024
_SET_PUBLIC_URL = "Set the Toolbox's publicUrl to the address that clients use."


async def examine(
    toolbox: Object, endpoints: Sequence[Endpoint], port: int, ca: Path | None, objects: Sequence[Object] = ()
) -> list[Diagnosis]:
    """`port` is a port-forward to the Toolbox. `objects` are those of its namespace."""
    context = ssl.create_default_context()
    if ca:
        context.load_verify_locations(ca)
    routes = [(f"Toolset/{each.toolset}", str(each.url), each.external_url) for each in endpoints]
    if url := toolbox.status.get("url"):
        routes.insert(0, (toolbox.id, url, toolbox.status.get("externalUrl")))
    if public_url := toolbox.spec.get("publicUrl"):
        # It may be a proxy of the user's own, which status knows nothing of.
        routes = [(subject, url, base_of(public_url) + urlsplit(url).path) for subject, url, _ in routes]
    client = _Client(context, port, objects, toolbox.status.get("admits", ()))
    return [found for route in routes async for found in client.route(*route)]


class _Client:
    def __init__(
        self, tls: ssl.SSLContext, port: int, objects: Sequence[Object], admits: Sequence[str]
    ) -> None:
        self._admits = admits
        self._tls = tls
        self._port = port
        self._policies = [each.id for each in objects if each.kind == ACCESS_POLICY.name]
        self._members = {
            each.id: each.status.get("tools", 0)
            for each in objects
            if each.kind == TOOLSET.name and each.spec.get("discovery") != "search"
        }
        self._seen: set[str] = set()
        """The providers and outside hosts that were judged for an earlier route."""

    async def route(self, subject: str, url: str, external_url: str | None) -> AsyncIterator[Diagnosis]:
        answer = await self._through_forward(url, "tools/list")
        if answer.status == 401:
            async for found in self._sign_in(subject, url, external_url or url, answer.challenge):
                yield found
        elif "result" not in answer.body:
            step = "Read the server's log. For a Toolbox with TLS, pass its authority as --cacert."
            yield Diagnosis("fault", subject, f"a pod answers tools/list with {_summary(answer)}", step)
        else:
            yield self._listing(subject, url, len(answer.body["result"]["tools"]))
        if external_url and self._is_new(urlsplit(external_url).netloc):
            outside = await self._request(external_url, "tools/list")
            if outside.status == answer.status and outside.body.keys() == answer.body.keys():
                yield Diagnosis("ok", subject, f"{external_url} answers as a pod does")
            else:
                step = f"Check its DNS name, certificate and route. {_SET_PUBLIC_URL}"
                message = f"the advertised {external_url} gives {_summary(outside)} from here"
                yield Diagnosis("fault", subject, message, step)

    def _listing(self, subject: str, url: str, tools: int) -> Diagnosis:
        members = self._members.get(subject, 0)
        if self._policies and tools < max(members, 1):
            listed = f"{tools} of its {members} tools" if tools else "no tool"
            step = f"If the agent's token shows no more, see {', '.join(self._policies)} and the audit log."
            return Diagnosis("warning", subject, f"lists {listed} to a caller with no token", step)
        if not tools:
            step = "See what is said of its Toolbox and its Tools."
            return Diagnosis("warning", subject, "lists no tool", step)
        noun = "tool" if tools == 1 else "tools"
        who = "; ".join(self._admits) or "anyone who can connect"
        message = f"{url} lists {tools} {noun} with no token, and is open to: {who}"
        if len(self._admits) == 1 and self._admits[0].startswith("pods in namespace"):
            return Diagnosis("ok", subject, message)
        step = "If not all of them should call these tools, add an AuthService and an AccessPolicy."
        return Diagnosis("warning", subject, message, step)

    async def _sign_in(self, subject: str, url: str, used: str, challenge: str) -> AsyncIterator[Diagnosis]:
        if not (pointer := re.search(r'resource_metadata="([^"]+)"', challenge)):
            yield Diagnosis("ok", subject, f"{used} needs a token that the agent must already have")
            return
        metadata = await self._through_forward(_well_known(url, "oauth-protected-resource"))
        resource = str(metadata.body.get("resource", ""))
        if resource.removesuffix("/") != used or urlsplit(pointer[1]).netloc != urlsplit(used).netloc:
            message = f"its metadata is for {resource or 'nothing'}, which a client of {used} refuses"
            yield Diagnosis("fault", subject, message, _SET_PUBLIC_URL)
        else:
            yield Diagnosis("ok", subject, f"{used} asks for sign-in, and its metadata matches")
        for issuer in filter(self._is_new, metadata.body.get("authorization_servers", ())):
            yield await self._provider(issuer)

    async def _provider(self, issuer: str) -> Diagnosis:
        subject = f"provider {issuer}"
        for url in dict.fromkeys(
            (
                _well_known(issuer, "oauth-authorization-server"),
                _well_known(issuer, "openid-configuration"),
                f"{issuer.removesuffix('/')}/.well-known/openid-configuration",
            )
        ):
            answer = await self._request(url)
            if "issuer" in answer.body:
                return judge_provider(subject, issuer, answer.body)
        step = "Mend the AuthService's authorizationServer: clients must reach its issuer too."
        return Diagnosis("fault", subject, f"its metadata gives {_summary(answer)} from here", step)

    def _is_new(self, name: str) -> bool:
        is_new = name not in self._seen
        self._seen.add(name)
        return is_new

    async def _through_forward(self, url: str, method: str | None = None) -> Reply:
        local_url, host = forwarded(url, self._port)
        return await self._request(local_url, method, host)

    async def _request(self, url: str, method: str | None = None, host: str | None = None) -> Reply:
        try:
            return await request(
                url, method, tls=self._tls, server_hostname=host, timeout=10, max_bytes=_MOST_BYTES
            )
        except NoAnswer as error:
            return Reply(0, {"error": f"no answer ({error})"})


def _summary(reply: Reply) -> str:
    return f"HTTP {reply.status}" if reply.status else reply.error


def judge_provider(subject: str, advertised: str, metadata: Mapping[str, Any]) -> Diagnosis:
    if metadata["issuer"] != advertised:
        step = "Set the AuthService's authorizationServer to the provider's own issuer."
        return Diagnosis("fault", subject, f"it calls itself {metadata['issuer']}, so clients stop", step)
    if "S256" not in str(metadata.get("code_challenge_methods_supported")):
        message = "it does not announce PKCE with S256, which strict clients require"
        step = "Turn on PKCE. Entra ID and Cognito never announce it, so use a client that goes on without."
        return Diagnosis("warning", subject, message, step)
    if not (metadata.get("registration_endpoint") or metadata.get("client_id_metadata_document_supported")):
        step = "Register the client at the provider, and give it that client id."
        return Diagnosis("warning", subject, "a client cannot register itself", step)
    # Only registering would show whether anyone may, and the doctor changes nothing.
    message = "announces its issuer, PKCE and client registration, which may still need an admin's token"
    return Diagnosis("ok", subject, message)


def _well_known(url: str, name: str) -> str:
    """RFC 8414 and RFC 9728 put the name before the path."""
    parts = urlsplit(url)
    return parts._replace(path=f"/.well-known/{name}{parts.path.removesuffix('/')}").geturl()
