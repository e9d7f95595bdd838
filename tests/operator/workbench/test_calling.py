"""What `toolbox-operator call` does once its port-forward is open, against a real server."""

import msgspec
import pytest

from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.ports import free_port
from toolbox_operator.api.objects import Object
from toolbox_operator.workbench.endpoints import call_tool, endpoints_of
from toolbox_operator.workbench.kubectl import WorkbenchError


async def test_a_call_gives_its_result_or_says_why_there_is_none(serve):
    server = serve([MEMORY, sqlite_tool("one")])
    status = {"servedBy": [{"toolbox": "default", "url": "http://tools.test/mcp"}]}
    toolset = {"apiVersion": "v1", "kind": "Toolset", "metadata": {"name": "desk"}, "status": status}
    [endpoint] = endpoints_of([msgspec.convert(toolset, Object)])

    result = await call_tool(endpoint, server.port, {"name": "one"}, {}, None)
    assert result["content"] == [{"type": "text", "text": '{"one":1}'}]
    with pytest.raises(WorkbenchError, match=r"absent.*does not exist"):
        await call_tool(endpoint, server.port, {"name": "absent"}, {}, None)
    with pytest.raises(WorkbenchError, match="did not get through"):
        await call_tool(endpoint, free_port(), {"name": "one"}, {}, None)
