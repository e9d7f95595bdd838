"""The image is a drop-in server too, with no operator involved."""

import yaml

from tests.support import cluster_operator as operator
from tests.support.cluster import pod_url
from tests.support.cluster_traffic import rpc


def test_the_image_serves_a_mounted_tools_yaml(namespace, database):
    source = database.server.source(database.name, user=database.user, password="${PASSWORD}")
    tool = {"name": "one", "type": "postgres-sql", "source": "db", "description": "One."}
    tools = [{"kind": "source", **source}, {"kind": "tool", **tool, "statement": "SELECT 1 AS value"}]
    installed = operator.leader()["spec"]
    container = {key: installed["containers"][0][key] for key in ("image", "securityContext")} | {
        "name": "server",
        "args": ["toolbox-mcp", "--config", "/config/tools.yaml", "--address", "0.0.0.0"],
        "env": [{"name": "PASSWORD", "value": database.password}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": 5000}, "periodSeconds": 1},
        "volumeMounts": [{"name": "config", "mountPath": "/config"}],
    }
    pod = {
        "containers": [container],
        "securityContext": installed["securityContext"],
        "volumes": [{"name": "config", "configMap": {"name": "plain"}}],
    }
    named = {"apiVersion": "v1", "metadata": {"name": "plain"}}
    namespace.apply(
        {**named, "kind": "ConfigMap", "data": {"tools.yaml": yaml.safe_dump_all(tools)}},
        {**named, "kind": "Pod", "spec": pod},
    )
    namespace.kubectl("wait", "--for=condition=Ready", "pod/plain", "--timeout=120s")

    result = rpc(pod_url(namespace.get("pod/plain")), "tools/call", {"name": "one", "arguments": {}})
    assert result["content"] == [{"type": "text", "text": '{"value":1}'}]
