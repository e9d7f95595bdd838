"""What is rendered for autoscalers, load balancers, gateways and clusters that choose user ids."""

import pytest

from tests.support.cluster_objects import constant_tool, custom, toolbox
from tests.support.rendering import bodies, child, database, reason, render
from toolbox_mcp.protocol.elicitation import ANSWER_SECONDS

CPU = {"requests": {"cpu": "100m"}}
SIGN_IN = custom(
    "AuthService",
    "staff",
    type="generic",
    audience="a",
    authorizationServer="https://id.test",
    mcpEnabled=True,
)
ROUTE = {"host": "mcp.test", "parentRefs": [{"name": "edge"}]}
INGRESS = {"host": "mcp.test", "tlsSecretName": "tls"}
ADMITTED = {"networkPolicy": {"allowFrom": [{"namespaceSelector": {}}]}}
BALANCER = {"type": "LoadBalancer"}
RANGES = BALANCER | {"loadBalancerSourceRanges": [" 192.0.2.7/24", "2001:db8::/32", "nonsense"]}


def warnings(**spec):
    return render(toolbox(**spec), SIGN_IN).details.get("warnings", [])


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
@pytest.mark.parametrize("size", [{"replicas": 2}, {"autoscaling": {"maxReplicas": 2}}])
def test_several_pods_cannot_share_a_writable_database_in_memory(engine, size):
    writable = custom("Source", "db", type=engine, database=":memory:")
    read_only = custom("Source", "db", type=engine, database=":memory:", readOnly=True)

    rendered = render(toolbox(**size), writable, constant_tool("one", 1, type=f"{engine}-sql"))

    assert "set readOnly: true" in rendered.entries["Source/db"].problem.message
    assert reason(rendered, "Tool/one") == "SourceNotReady"
    assert reason(render(toolbox(**size), read_only), "Source/db") is None
    assert reason(render(toolbox(replicas=1), writable), "Source/db") is None


def test_autoscaling_gives_the_deployment_to_an_autoscaler_and_a_budget():
    autoscaling = {"minReplicas": 2, "maxReplicas": 6, "targetCPUUtilization": 240}
    rendered = render(toolbox(autoscaling=autoscaling, resources=CPU), toolbox_defaults={"replicas": 3})

    spec = child(rendered, "HorizontalPodAutoscaler")["spec"]
    assert spec["scaleTargetRef"] == {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "name": "toolbox-default",
    }
    assert (spec["minReplicas"], spec["maxReplicas"]) == (2, 6)
    assert spec["metrics"][0]["containerResource"]["target"]["averageUtilization"] == 240
    assert "replicas" not in child(rendered, "Deployment")["spec"]
    assert child(rendered, "PodDisruptionBudget")
    assert "warnings" not in rendered.details


def test_a_toolboxs_own_replicas_replace_a_default_autoscaling():
    rendered = render(toolbox(replicas=0), toolbox_defaults={"autoscaling": {"maxReplicas": 3}})

    assert child(rendered, "Deployment")["spec"]["replicas"] == 0
    assert child(rendered, "HorizontalPodAutoscaler") is None


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"replicas": 2, "autoscaling": {"maxReplicas": 3}}, "not both"),
        ({"autoscaling": {"minReplicas": 4, "maxReplicas": 3}}, "must not be above"),
        ({"autoscaling": {"minReplicas": 2}}, "maxReplicas"),
    ],
)
def test_a_number_of_pods_that_contradicts_itself_is_refused(spec, said):
    assert said in render(toolbox(**spec)).problem.message


def test_a_cluster_that_chooses_user_ids_is_given_none():
    pod = child(render(fixed_user=False), "Deployment")["spec"]["template"]["spec"]

    assert pod["securityContext"] == {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}


def test_a_load_balancers_ranges_are_admitted_and_reach_the_policy_as_they_are():
    rendered = render(toolbox(service=RANGES), SIGN_IN)

    blocks = [{"ipBlock": {"cidr": "192.0.2.0/24"}}, {"ipBlock": {"cidr": "2001:db8::/32"}}]
    callers, admins = child(rendered, "NetworkPolicy")["spec"]["ingress"]
    assert callers["from"] == [{"podSelector": {}}, *blocks]
    assert "ipBlock" not in str(admins)
    assert child(rendered, "Service")["spec"]["externalTrafficPolicy"] == "Local"
    assert "192.0.2.0/24" in rendered.details["admits"][1]


def test_the_ranges_of_a_toolbox_that_may_not_be_exposed_are_not_admitted():
    assert "ipBlock" not in str(child(render(toolbox(service=RANGES)), "NetworkPolicy"))


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"service": BALANCER, "publicUrl": "https://mcp.test"}, "allowFrom"),
        ({"service": {"type": "NodePort"}, "publicUrl": "https://mcp.test"}, "allowFrom"),
        ({"ingress": INGRESS}, "allowFrom"),
        ({"ingress": INGRESS, "service": RANGES}, "allowFrom"),
        ({"httpRoute": ROUTE}, "allowFrom"),
        ({"service": RANGES}, "set publicUrl"),
        ({"ingress": {"host": "mcp.test"}, **ADMITTED}, "set publicUrl"),
        ({"httpRoute": ROUTE, "tls": {"secretRef": {"name": "tls"}}, **ADMITTED}, "BackendTLSPolicy"),
        ({"ingress": INGRESS, "tls": {"secretRef": {"name": "tls"}}, **ADMITTED}, "ingress.annotations"),
        ({"autoscaling": {"maxReplicas": 2}}, "resources.requests.cpu"),
    ],
)
def test_what_would_be_ready_and_yet_not_work_has_a_warning_that_names_the_field(spec, said):
    (warning,) = warnings(**spec)
    assert said in warning


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"ingress": INGRESS, **ADMITTED},
        {"httpRoute": ROUTE, "networkPolicy": {"enabled": False}},
        {"service": RANGES, "publicUrl": "https://mcp.test"},
    ],
)
def test_a_way_in_that_works_has_no_warning(spec):
    assert warnings(**spec) == []


@pytest.mark.parametrize("way_in", [{"service": BALANCER}, {"ingress": {"host": "inner.test"}}])
@pytest.mark.parametrize("url", ["https://mcp/in", "https://mcp/in/mcp/", "https://mcp/in/mcp/travel"])
def test_the_public_url_is_what_clients_and_the_status_are_told(way_in, url):
    rendered = render(toolbox(publicUrl=url, **way_in), SIGN_IN)

    assert bodies(rendered)["Toolbox/default"]["publicUrl"] == url
    assert rendered.details["externalUrl"] == "https://mcp/in/mcp"


@pytest.mark.parametrize(
    ("tool", "spec", "timeouts"),
    [
        ({}, {}, {"request": "60s"}),
        ({"limits": {"timeout": "5m"}}, {}, {"request": "330s"}),
        ({"limits": {"timeout": "5m"}}, {"limits": {"timeout": "90.5s"}}, {"request": "121s"}),
        ({"limits": {"timeout": "48h"}}, {}, {"request": "99999s"}),
        ({"confirm": {"message": "Sure?"}}, {}, {"request": f"{60 + ANSWER_SECONDS}s"}),
        ({}, {"httpRoute": ROUTE | {"timeouts": False}}, None),
    ],
)
def test_a_routes_timeout_follows_the_longest_call(tool, spec, timeouts):
    routed = toolbox(**{"httpRoute": ROUTE, **spec})
    rendered = render(routed, SIGN_IN, database(), constant_tool("one", 1, **tool))

    assert child(rendered, "HTTPRoute")["spec"]["rules"][0].get("timeouts") == timeouts
