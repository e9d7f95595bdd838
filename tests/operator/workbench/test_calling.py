"""What `toolbox-operator call` does once its port-forward is open, against a real server."""

import msgspec
import pytest

from tests.support.certificates import self_signed
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import bearer
from tests.support.issuer import Issuer
from tests.support.ports import free_port
from toolbox_operator.api.objects import Object
from toolbox_operator.workbench.endpoints import call_tool, endpoints_of
from toolbox_operator.workbench.kubectl import WorkbenchError


def served_at(url, **ready):
    status = {
        "servedBy": [{"toolbox": "default", "url": url}],
        "conditions": [{"type": "Ready", "status": "True", **ready}],
    }
    toolset = {"apiVersion": "v1", "kind": "Toolset", "metadata": {"name": "desk"}, "status": status}
    [endpoint] = endpoints_of([msgspec.convert(toolset, Object)])
    return endpoint


async def test_a_call_gives_its_result_or_says_why_there_is_none(serve):
    server = serve([MEMORY, sqlite_tool("one")])
    endpoint = served_at("http://tools.test/mcp")

    result = await call_tool(endpoint, server.port, {"name": "one"}, {}, None)
    assert result["content"] == [{"type": "text", "text": '{"one":1}'}]
    with pytest.raises(WorkbenchError, match=r"absent.*does not exist$"):
        await call_tool(endpoint, server.port, {"name": "absent"}, {}, None)
    with pytest.raises(WorkbenchError, match="did not get through"):
        await call_tool(endpoint, free_port(), {"name": "one"}, {}, None)

    endpoint = served_at("http://tools.test/mcp", status="False", message="Tool absent has no Source")
    with pytest.raises(WorkbenchError, match="Toolset desk is not Ready: Tool absent has no Source"):
        await call_tool(endpoint, server.port, {"name": "absent"}, {}, None)


async def test_a_refused_caller_is_told_of_the_flag_or_variable_that_they_left_out(serve, tmp_path):
    certificate, key = self_signed(tmp_path)
    with Issuer() as issuer:
        corp = {"kind": "authService", **issuer.service(mcpEnabled=True)}
        server = serve([corp], "--tls-cert", certificate, "--tls-key", key)

        async def refusal(headers, ca):
            with pytest.raises(WorkbenchError) as raised:
                await call_tool(served_at("https://127.0.0.1/mcp"), server.port, {"name": "one"}, headers, ca)
            return str(raised.value)

        assert "--cacert" in await refusal({}, None)
        assert "put a token in TOOLBOX_TOKEN" in await refusal({}, certificate)
        sent = {name.lower(): value for name, value in bearer(issuer.token(aud="other")).items()}
        assert (await refusal(sent, certificate)).endswith("it is for another audience")
