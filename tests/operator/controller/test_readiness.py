"""From what pods report to each object's conditions."""

from dataclasses import replace

import pytest

from tests.support.cluster_objects import constant_tool, custom, secret, tool, toolbox, toolset
from tests.support.rendering import as_objects, database, render_all, with_metadata
from toolbox_mcp.facade.catalog import DefinitionStatus, ServerStatus
from toolbox_operator.api.readiness import Readiness
from toolbox_operator.controller.inventory import significance
from toolbox_operator.controller.pods import ServerPod, logins_in_use, server_pods
from toolbox_operator.controller.readiness import assess
from toolbox_operator.controller.status import status_of
from toolbox_operator.render.default_toolbox import DEFAULT_TOOLBOX, NO_DEFAULT, next_step

TOOLS = (database(), constant_tool("a", 1), constant_tool("b", 2), toolset("all", "a", "b"))


def pod_of(rendered, name="pod", **changes):
    """A ready pod that serves the whole catalog, but for `changes` to the reports of objects by name."""
    reports = {
        each.id: DefinitionStatus(
            **{"digest": each.digest, "state": "ready", **changes.get(each.id.split("/")[1], {})}
        )
        for each in rendered.package.catalog.documents
    }
    return ServerPod(
        name,
        rendered.name,
        "10.0.0.1",
        True,
        "",
        rendered.template,
        ServerStatus(revision=rendered.revision, objects=reports),
    )


def assessed(namespace, *pods, failures=None):
    return {each.target.id: each for each in assess(namespace, pods, failures or {})}


def unready(assessments):
    return {id: each.readiness.reason for id, each in assessments.items() if not each.readiness.ready}


@pytest.fixture(scope="module")
def namespace():
    return render_all(toolbox(), *TOOLS)


def test_everything_is_ready_when_every_ready_pod_reports_its_digest(namespace):
    assessments = assessed(namespace, pod_of(namespace.toolboxes[0]))

    assert unready(assessments) == {}
    assert assessments["Toolset/all"].details["url"] == "http://toolbox-default.travel.svc:5000/mcp/all"


def test_one_lagging_pod_holds_back_only_the_edited_tool_and_its_toolset(namespace):
    (rendered,) = namespace.toolboxes
    pods = pod_of(rendered), pod_of(rendered, "slow", a={"digest": "older"})

    assert unready(assessed(namespace, *pods)) == {"Tool/a": "Pending", "Toolset/all": "Pending"}


def test_a_starting_pod_holds_back_the_toolbox_and_no_tool(namespace):
    starting = ServerPod("new", "default", "", False, "")

    assert unready(assessed(namespace, pod_of(namespace.toolboxes[0]), starting)) == {
        "Toolbox/default": "Pending"
    }


def test_nothing_is_ready_with_no_ready_pod_and_the_kubelets_reason_is_passed_on(namespace):
    waiting = {"reason": "ImagePullBackOff", "message": "no such image"}
    pod = {
        "kind": "Pod",
        "metadata": {"name": "p", "labels": {"toolbox-operator.dev/toolbox": "default"}},
        "status": {"containerStatuses": [{"state": {"waiting": waiting}}]},
    }

    assessments = assessed(namespace, *server_pods(as_objects([pod])))

    assert len(unready(assessments)) == len(assessments)
    assert "ImagePullBackOff: no such image" in assessments["Tool/a"].readiness.message


def test_a_ready_pod_that_does_not_report_is_not_taken_on_trust(namespace):
    good = pod_of(namespace.toolboxes[0])

    assessments = assessed(namespace, good, replace(good, name="silent", report=None))

    assert "does not answer on its admin port" in assessments["Tool/a"].readiness.message


def test_a_database_that_is_down_is_blamed_by_its_tools_and_leaves_the_toolbox_ready(namespace):
    down = {"state": "failed", "reason": "Unreachable", "message": "connection refused"}

    assessments = assessed(namespace, pod_of(namespace.toolboxes[0], db=down))

    assert unready(assessments) == {
        "Source/db": "Unreachable",
        "Tool/a": "SourceNotReady",
        "Tool/b": "SourceNotReady",
        "Toolset/all": "MembersNotReady",
    }
    assert not any(each.readiness.stalled for each in assessments.values())


def test_an_object_is_as_ready_as_in_its_worst_toolbox():
    namespace = render_all(toolbox("one"), toolbox("two"), *TOOLS)
    one, two = namespace.toolboxes
    refused = {"state": "failed", "reason": "RejectedBySource", "message": "no such column"}

    assessments = assessed(namespace, pod_of(one), pod_of(two, a=refused))

    assert assessments["Tool/a"].readiness.message == "in Toolbox two: no such column"
    assert assessments["Tool/b"].readiness.message == "served by Toolboxes one, two"


def test_no_tool_is_ready_in_a_toolbox_that_refuses_every_call():
    namespace = render_all(toolbox(screening=[{"patterns": ["("]}]), *TOOLS)

    reasons = unready(assessed(namespace, pod_of(namespace.toolboxes[0])))

    assert (reasons["Toolbox/default"], reasons["Tool/a"]) == ("Invalid", "ToolboxNotReady")


def test_a_failed_rotation_shows_on_the_source_while_its_tools_go_on(namespace):
    failures = {"Source/db": Readiness("LoginFailed", "permission denied")}

    assessments = assessed(namespace, pod_of(namespace.toolboxes[0]), failures=failures)

    assert unready(assessments) == {"Source/db": "LoginFailed"}


def test_tools_say_why_their_sources_first_login_could_not_be_made():
    admin = secret("admin", "admin", host="db.test", port="5432", dbname="hotels", username="u", password="p")
    managed = database(credentials={"managed": {"adminSecretRef": {"name": "admin"}}})
    namespace = render_all(toolbox(), admin, managed, constant_tool("a", 1))

    readiness = assessed(namespace, failures={"Source/db": Readiness("AdminRefused", "no CREATEROLE")})[
        "Tool/a"
    ].readiness

    assert (readiness.reason, readiness.message) == (
        "SourceNotReady",
        "Source db is not ready: no CREATEROLE",
    )


def test_the_logins_in_use_are_unknown_while_a_running_pod_is_silent(namespace):
    old, new = (pod_of(namespace.toolboxes[0], db={"login": login}) for login in ("reader_a", "reader_b"))

    assert logins_in_use("db", [old, new]) == {"reader_a", "reader_b"}
    assert logins_in_use("db", [old, replace(new, report=None)]) is None
    assert logins_in_use("db", []) == set()


def test_an_invalid_spec_is_stalled_and_a_missing_reference_is_reconciling():
    assessments = assessed(
        render_all(toolbox(), database(), tool("bad", "SELECT $1"), constant_tool("early", 1, source="x"))
    )

    def conditions(id):
        return {each["type"]: each["status"] for each in status_of(assessments[id], {}, "now")["conditions"]}

    assert conditions("Tool/bad") == {"Ready": "False", "Stalled": "True"}
    assert conditions("Tool/early") == {"Ready": "False", "Reconciling": "True"}


def test_a_status_changes_only_with_the_facts_and_its_time_only_with_ready(namespace):
    pending = assessed(namespace)["Tool/a"]
    first = status_of(pending, {}, "monday")

    def ready_since(assessment):
        return status_of(assessment, first, "tuesday")["conditions"][0]["lastTransitionTime"]

    assert status_of(pending, first, "tuesday") == first
    assert ready_since(replace(pending, readiness=Readiness("Invalid", "no"))) == "monday"
    assert ready_since(replace(pending, readiness=Readiness("Serving", "yes"))) == "tuesday"


def test_a_status_write_deserves_no_pass_and_a_new_label_does():
    manifest = constant_tool("a", 1)
    written = with_metadata(manifest, resourceVersion="9") | {"status": {"observedGeneration": 1}}
    plain, with_status, labelled = map(
        significance, as_objects([manifest, written, with_metadata(manifest, labels={"a": "b"})])
    )

    assert plain == with_status != labelled


DEFAULT = with_metadata(
    {"kind": "Toolbox", **DEFAULT_TOOLBOX}, managedFields=[{"manager": "toolbox-operator"}]
)
POLICY = custom("AccessPolicy", "p")


@pytest.mark.parametrize(
    ("manifests", "step"),
    [
        ([toolset("t")], "create"),
        ([database()], None),
        ([toolset("t"), POLICY], None),
        ([toolset("t"), custom("AuthService", "a")], None),
        ([toolset("t"), toolbox("mine")], None),
        ([toolset("t"), NO_DEFAULT], None),
        ([DEFAULT], None),
        ([DEFAULT, NO_DEFAULT], "remove"),
        ([DEFAULT, POLICY], None),
        ([DEFAULT, custom("AuthService", "a")], None),
        ([DEFAULT, toolbox("mine")], "remove"),
        ([with_metadata(DEFAULT, generation=2), POLICY], None),
        ([with_metadata(DEFAULT, managedFields=[{"manager": "kubectl"}]), POLICY], None),
    ],
)
def test_the_default_toolbox_comes_beside_no_admins_object_and_gives_way_only_to_a_toolbox(manifests, step):
    assert next_step(as_objects(manifests), enabled=True) == step
    assert next_step(as_objects(manifests), enabled=False) != "create"


def test_a_toolset_is_not_ready_when_the_database_rejects_all_of_its_prebuilt_tools():
    source = database()
    name = source["metadata"]["name"]
    namespace = render_all(toolbox(), source, custom("Toolset", "dba", prebuilt={"source": name}))
    (rendered,) = namespace.toolboxes
    rejected = {
        "state": "failed",
        "reason": "RejectedBySource",
        "message": "permission denied",
        "omitted": True,
    }

    every = {id.split("/")[1]: rejected for id in rendered.entries["Toolset/dba"].members}
    assert unready(assessed(namespace, pod_of(rendered, **every))) == {"Toolset/dba": "MembersNotReady"}
