"""The doctor's judgements. tests/cluster/test_doctor.py runs the command on real pods."""

import copy

import msgspec
import pytest

from tests.support import oidc
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import ALLOW_EVERYONE, settings
from tests.support.server import run_command
from toolbox_mcp import __version__
from toolbox_operator.api.crds import crd_of
from toolbox_operator.api.kinds import OWN_KINDS
from toolbox_operator.api.objects import Object
from toolbox_operator.api.readiness import Readiness
from toolbox_operator.api.toolbox import WorkloadSpec
from toolbox_operator.controller.readiness import _members
from toolbox_operator.render.catalog import blocked_by_source
from toolbox_operator.render.children.network import admitted
from toolbox_operator.workbench.doctor import cluster, routes
from toolbox_operator.workbench.doctor.diagnosis import Diagnosis
from toolbox_operator.workbench.endpoints import endpoints_of

AGENT = cluster.Agent("agents/bot", "agents", {"team": "ai"}, {"app": "bot"}, "10.1.2.3")
OWN_NAMESPACE = {"podSelector": {}}


def an(kind, name="default", **fields):
    metadata = {"name": name, "namespace": "travel", "generation": 1, "labels": {"app": "server"}}
    return msgspec.convert({"kind": kind, "metadata": metadata, **fields}, Object)


def said(diagnoses):
    found = list(diagnoses)
    assert all(each.next_step for each in found if each.level != "ok")
    return "\n".join(map(str, found))


def test_a_missing_or_older_crd_is_named():
    current = [crd_of(kind) for kind in OWN_KINDS]
    older = copy.deepcopy(current)
    del older[1]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"][
        "title"
    ]
    assert said(cluster.crds(current)).startswith("ok")
    assert "such as Tool.spec.title" in said(cluster.crds(older))
    assert "fault     CRDs: the cluster lacks sources" in said(cluster.crds(current[1:]))


@pytest.mark.parametrize(
    ("version", "arguments", "ready", "words"),
    [
        (__version__, ["--namespace=travel"], 1, "ok"),
        (__version__, ["--namespace=other"], 1, "none watches the namespace travel"),
        (__version__, [], 0, "has no ready pod"),
        ("0.0.1", [], 1, "is version 0.0.1"),
    ],
)
def test_the_operator_must_run_and_watch_the_namespace(version, arguments, ready, words):
    deployment = {
        "metadata": {"name": "op", "namespace": "system", "labels": {"app.kubernetes.io/version": version}},
        "spec": {"template": {"spec": {"containers": [{"args": arguments}]}}},
        "status": {"readyReplicas": ready},
    }
    assert words in said(cluster.operator([deployment], "travel"))


def unready(kind, name, reason, message):
    condition = {"type": "Ready", "status": "False", "reason": reason, "message": message}
    return an(kind, name, status={"observedGeneration": 1, "conditions": [condition]})


def test_one_bad_password_is_one_fault_however_much_waits_for_it():
    cause = Readiness("LoginFailed", "the password is wrong")
    blocked = blocked_by_source("Source/db", cause)
    members = _members({f"Tool/t{n}": blocked for n in range(30)})
    objects = [
        unready("Toolset", "desk", members.reason, members.message),
        *(unready("Tool", f"t{n}", blocked.reason, blocked.message) for n in range(30)),
        unready("Source", "db", cause.reason, cause.message),
        unready("Tool", "typo", "Invalid", "unknown field"),
    ]
    source, typo = cluster.conditions(objects, "travel")
    assert (source.subject, typo.subject) == ("Source/db", "Tool/typo")
    assert "the password is wrong (for this reason, 1 Toolset and 30 Tools cannot" in source.message


def test_a_warning_in_a_status_is_shown_once():
    status = {
        "observedGeneration": 1,
        "conditions": [{"type": "Ready", "status": "True"}],
        "warnings": ["odd"],
    }
    report = said(cluster.conditions([an("Toolbox", status=status), an("Tool", status=status)], "travel"))
    assert report.count("odd") == report.count("warning   Toolbox/default and 1 more: odd") == 1


async def test_a_route_that_needs_no_token_says_who_can_call(serve):
    server = serve([MEMORY, sqlite_tool("one")])
    for enabled, level, who in (
        (True, "ok", "pods in namespace travel"),
        (False, "warning", "anyone who can"),
    ):
        admits = admitted(an("Toolbox"), WorkloadSpec.model_validate({"networkPolicy": {"enabled": enabled}}))
        toolbox = an("Toolbox", status={"url": "http://tools.test/mcp", "admits": admits})
        [found] = await routes.examine(toolbox, [], server.port, None)
        assert found.level == level
        assert f"with no token, and is open to: {who}" in found.message


def test_many_faults_of_one_reason_are_counted():
    condition = {"type": "Ready", "status": "False", "reason": "SourceNotReady", "message": "db is down"}
    tools = [
        an("Tool", f"t{n}", status={"observedGeneration": 1, "conditions": [condition]}) for n in range(30)
    ]
    report = said(cluster.conditions([*tools, an("Toolbox")], "travel"))
    assert report.startswith("fault     Toolbox/default: Unseen")
    assert (report.count("db is down"), report.count("25 more are SourceNotReady")) == (5, 1)


@pytest.mark.parametrize(
    ("rule", "is_admitted"),
    [
        ({"from": [OWN_NAMESPACE]}, False),
        ({}, True),
        ({"ports": [{"port": 9090}]}, False),
        ({"ports": [{"port": 4000, "endPort": 6000}]}, True),
        ({"ports": [{"port": "mcp"}], "from": [{"namespaceSelector": {}}]}, True),
        ({"from": [{"namespaceSelector": {"matchLabels": {"team": "ai"}}}]}, True),
        ({"from": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "other"}}}]}, False),
        ({"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}, True),
        ({"from": [{"ipBlock": {"cidr": "10.0.0.0/8", "except": ["10.1.0.0/16"]}}]}, False),
    ],
)
def test_an_agent_is_admitted_by_any_policy_that_selects_the_pod(rule, is_admitted):
    policies = [
        an("NetworkPolicy", spec={"policyTypes": ["Ingress"], "podSelector": selector, "ingress": rules})
        for selector, rules in (({}, []), ({}, [rule]), ({"matchLabels": {"app": "other"}}, [{}]))
    ]
    report = said(cluster.network(an("Toolbox"), an("Pod"), policies, AGENT))
    assert report.startswith("ok" if is_admitted else "fault")


def test_an_exposed_toolbox_must_admit_someone_outside():
    policy = an("NetworkPolicy", spec={"policyTypes": ["Ingress"], "ingress": [{"from": [OWN_NAMESPACE]}]})
    exposed = an("Toolbox", spec={"service": {"type": "NodePort"}})
    assert "allowFrom" in said(cluster.network(exposed, an("Pod"), [policy], None))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "ok"),
        ({"issuer": "https://id.example.com/"}, "calls itself https://id.example.com/"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"registration_endpoint": None}, "cannot register"),
    ],
)
def test_a_providers_metadata_is_judged_as_a_client_would(change, words):
    issuer = "https://id.example.com"
    metadata = {"issuer": issuer, "code_challenge_methods_supported": ["S256"], "registration_endpoint": "r"}
    assert words in said([routes.judge_provider("provider", issuer, metadata | change)])


async def test_a_challenge_is_followed_to_the_provider_and_a_wrong_public_url_is_a_fault(serve):
    with oidc.running() as provider:
        service = {"kind": "authService", "name": "corp", "type": "generic", "mcpEnabled": True}
        service |= {"authorizationServer": provider.url, "audience": "tools"}
        server = serve([MEMORY, sqlite_tool("one"), service], "--toolbox-url", "http://tools.test")

        async def report(url):
            return said(await routes.examine(an("Toolbox", status={"url": url}), [], server.port, None))

        right = await report("http://tools.test/mcp")
        assert "its metadata matches" in right
        assert f"provider {provider.url}" in right
        assert "Next:" not in right
        assert "Set the Toolbox's publicUrl" in await report("http://toolbox-default.travel.svc:5000/mcp")


async def test_a_policy_that_hides_a_member_is_named(serve):
    rules = [{**ALLOW_EVERYONE, "targets": [{"tools": ["one"]}]}]
    desk = {"kind": "toolset", "name": "desk", "tools": ["one", "two"]}
    policy = {"kind": "accessPolicy", "name": "few", "rules": rules}
    server = serve([MEMORY, sqlite_tool("one"), sqlite_tool("two"), desk, policy, settings(access="Policy")])
    served = {"tools": 2, "servedBy": [{"toolbox": "default", "url": "http://tools.test/mcp/desk"}]}
    objects = [an("Toolset", "desk", status=served), an("AccessPolicy", "few")]
    report = said(await routes.examine(an("Toolbox"), endpoints_of(objects), server.port, None, objects))
    assert report.startswith("warning   Toolset/desk: lists 1 of its 2 tools")
    assert "AccessPolicy/few" in report


@pytest.mark.parametrize("command", [["doctor"], ["call", "desk", "one"]], ids=str)
def test_an_authority_that_is_no_certificate_is_named(tmp_path, command):
    (ca := tmp_path / "ca.pem").write_text("not PEM")
    done = run_command("toolbox-operator", *command, "--cacert", ca)
    assert (done.returncode, "holds no PEM certificate" in done.stderr) == (2, True)


def test_a_missing_service_is_told_from_one_with_no_endpoint():
    assert "does not exist" in said(cluster.service(an("Toolbox"), []))
    assert "no ready endpoint" in said(cluster.service(an("Toolbox"), [{"endpoints": None}]))


def test_other_peoples_text_cannot_steer_the_terminal():
    assert str(Diagnosis("fault", "Tool/a", "x\x1b[2J\nok")) == "fault     Tool/a: x [2J ok"
