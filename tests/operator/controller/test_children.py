"""What a Gateway's answer to the HTTPRoute makes of applying a Toolbox. No gateway runs here."""

from types import SimpleNamespace

import msgspec
import pytest

from toolbox_operator.api.objects import Object
from toolbox_operator.controller.children import Children
from toolbox_operator.controller.inventory import Inventory

EDGE = {"name": "edge", "namespace": "gateways"}
OWNER = {"kind": "Toolbox", "name": "default", "uid": "1"}
ROUTE = {
    "kind": "HTTPRoute",
    "metadata": {
        "name": "toolbox-default",
        "namespace": "travel",
        "generation": 1,
        "ownerReferences": [OWNER],
    },
    "spec": {"parentRefs": [EDGE], "rules": [{"timeouts": {"request": "60s"}}]},
}


def answer(parent=EDGE, **reasons):
    conditions = [
        {"type": type, "status": str(reason == type), "reason": reason, "message": "Its words"}
        for type, reason in reasons.items()
    ]
    return {"parentRef": {"kind": "Gateway", **parent}, "conditions": conditions}


@pytest.mark.parametrize(
    ("parents", "reason", "ending"),
    [
        ([answer(Accepted="UnsupportedValue")], "RouteRefused", "set httpRoute.timeouts: false"),
        ([answer(Accepted="NotAllowedByListeners")], "RouteRefused", "(NotAllowedByListeners): Its words"),
        ([answer(Accepted="Accepted", ResolvedRefs="BackendNotFound")], "RouteRefused", "Its words"),
        ([answer(Accepted="Pending")], "Pending", "the Gateway's controller"),
        ([answer({"name": "former"}, Accepted="Accepted")], "Pending", "the Gateway's controller"),
        ([], "Pending", "the Gateway's controller"),
    ],
)
async def test_a_route_is_an_obstacle_until_its_gateway_accepts_it(parents, reason, ending):
    def live(parents):
        return msgspec.convert(ROUTE | {"status": {"parents": parents}}, Object)

    async def stored(*_):
        return live(parents)

    cluster = SimpleNamespace(get=stored, apply=stored)
    inventory = Inventory(cluster, "travel")
    children, toolbox = Children(cluster, inventory), SimpleNamespace(name="default", children=[ROUTE])
    obstacle = await children.apply(toolbox)
    assert obstacle.reason == reason
    assert obstacle.message.startswith("Gateway gateways/edge ")
    assert obstacle.message.endswith(ending)
    inventory.record(
        live([answer(Accepted="Accepted"), answer({"name": "former"}, Accepted="NoMatchingParent")])
    )
    assert await children.apply(toolbox) is None
