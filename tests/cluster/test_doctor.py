import pytest

from tests.support.cluster_objects import constant_tool, custom, toolbox, toolset
from tests.support.http_api import http_api
from tests.support.server import run_command
from tests.support.waiting import eventually


@pytest.fixture
def stranger():
    """The address of a server that is no Toolbox."""
    with http_api() as server:
        yield server.url


def doctor(namespace, *arguments):
    done = run_command("toolbox-operator", "doctor", "-n", namespace.name, *arguments)
    assert done.stderr == ""
    return done.returncode, done.stdout


def versions(namespace):
    return [
        each["metadata"]["generation"]
        for each in namespace.list("toolbox-operator,deployments,networkpolicies")
    ]


def test_doctor_finds_nothing_wrong_and_then_names_each_fault_with_its_next_step(
    shared, shared_database, stranger
):
    shared.apply(toolset("desk", "steady"))
    shared.wait_ready("toolset/desk")
    before = versions(shared)
    code, healthy = doctor(shared, "--from", shared.name)
    assert (code, {line.split()[0] for line in healthy.splitlines()}) == (0, {"ok"}), healthy
    for subject in ("CRDs", "operator", "conditions", "pods", "Service/", "network", "Toolset/desk"):
        assert subject in healthy
    assert versions(shared) == before

    shared.apply(
        constant_tool("orphan", 1, source="absent"),
        toolbox(publicUrl=stranger),
        toolbox("idle", replicas=0),
        toolbox("imageless", image="localhost/absent:1", imagePullPolicy="Never"),
        custom(
            "Source",
            "locked",
            type="postgres",
            host="db",
            database="x",
            credentials={"secretRef": {"name": "none"}},
        ),
    )
    expected = [
        "Tool/orphan: MissingReference",
        "Source/locked: MissingSecret",
        "Toolbox/idle pods: it is scaled to 0",
        "ErrImageNeverPull",
        "Service/toolbox-idle: has no ready endpoint",
        "no NetworkPolicy admits default",
        f"the advertised {stranger}/mcp gives HTTP 200",
    ]

    def report():
        code, text = doctor(shared, "--from", "default")
        assert (code, [words for words in expected if words not in text]) == (1, []), text
        return text

    text = eventually(report, timeout=45, interval=1)
    assert text.count("\nfault") == text.count("Next: ") - text.count("\nwarning")
    assert shared_database.password not in healthy + text
