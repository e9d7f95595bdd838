"""An admission webhook that is down costs only what it guards, and a status says so."""

import contextlib
import json

from tests.support.cluster import kubectl
from tests.support.cluster_objects import constant_tool, login, source, toolbox
from tests.support.cluster_traffic import rows


@contextlib.contextmanager
def dead_webhook(namespace, group, resource):
    webhook = {
        "name": "dead.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": namespace.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
        "rules": [
            {"apiGroups": [group], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE"]}
        ],
    }
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
    manifest = json.dumps(
        head | {"metadata": {"name": f"{namespace.name}-{resource}"}, "webhooks": [webhook]}
    )
    kubectl("create", "-f", "-", stdin=manifest)
    try:
        yield
    finally:
        kubectl("delete", "-f", "-", stdin=manifest)


def test_a_refused_default_toolbox_or_child_is_reported_and_the_rest_goes_on(namespace, database):
    with dead_webhook(namespace, "policy", "poddisruptionbudgets"):
        with dead_webhook(namespace, "toolbox-operator.dev", "toolboxes"):
            namespace.apply(login(database), source(database), constant_tool("one", 1))
            namespace.wait_unready("tool/one", saying="refused the default")
        namespace.wait_ready("tool/one")

        namespace.apply(toolbox(replicas=2), constant_tool("two", 2))
        namespace.wait_unready("toolbox/default", saying="dead.example.com")
        namespace.wait_ready("tool/two")
        assert rows(namespace.url(), "two") == [{"value": 2}]
