"""`keepLastGood` from pass to pass: what is remembered, stored, shipped and said."""

import json

import pytest

from tests.support.cluster_objects import custom, tool, toolbox, toolset
from tests.support.rendering import as_objects, bodies, child, database, with_metadata
from toolbox_mcp.catalog.rendered import input_of
from toolbox_mcp.facade.catalog import DefinitionStatus, ServerStatus
from toolbox_operator.controller.last_good import GoodVersions
from toolbox_operator.controller.pods import ServerPod
from toolbox_operator.controller.readiness import assess
from toolbox_operator.render.environment import Environment
from toolbox_operator.render.namespace import render_namespace

GOOD, BAD_SYNTAX, BAD_COLUMN = "SELECT 1", "SELEC 1", "SELECT nope"


class Operator:
    def __init__(self, **spec):
        self.toolbox = with_metadata(toolbox(**spec), uid="box")
        self.source = database()
        self.versions, self.stored, self.generation = GoodVersions(), [], 0

    def apply(self, statement, uid="tool", **spec):
        self.generation += 1
        self.tool = with_metadata(tool("film", statement, **spec), uid=uid, generation=self.generation)
        return self.reconcile()

    def reconcile(self):
        objects = as_objects([self.toolbox, self.source, self.tool, toolset("desk", "film"), *self.stored])
        last_good = self.versions.for_rendering(objects, Environment())
        self.rendered = render_namespace(objects, Environment(last_good=last_good))
        (self.served,) = self.rendered.toolboxes
        self.stored = [child(self.served, "ConfigMap")]
        return json.loads(self.stored[0]["data"]["catalog.json"])

    def hear(self, **of_the_tool):
        """A pod reports on the catalog. Returns the Tool's readiness."""
        reports = {
            e.id: {"digest": e.digest, "state": "ready"} for e in self.served.package.catalog.documents
        }
        reports.get("Tool/film", {}).update(of_the_tool)
        report = ServerStatus(
            revision=self.served.revision,
            objects={id: DefinitionStatus(**each) for id, each in reports.items()},
        )
        pods = [ServerPod("pod", "default", "10.0.0.1", True, "", self.served.template, report)]
        statuses = {each.target.id: each.readiness for each in assess(self.rendered, pods, {})}
        if self.versions.observe(self.rendered, pods):
            self.reconcile()
            assert self.served.revision == report.revision
            assert not self.versions.observe(self.rendered, pods)
        return statuses["Tool/film"]


@pytest.fixture
def operator():
    """One that has seen generation 1 work, and has been restarted since."""
    operator = Operator(keepLastGood=True)
    operator.apply(GOOD)
    assert operator.hear().ready
    operator.versions = GoodVersions()
    return operator


def test_an_invalid_edit_ships_as_the_last_good_version_and_says_so(operator):
    operator.apply(BAD_SYNTAX)
    assert bodies(operator.served)["Tool/film"]["statement"] == GOOD
    assert bodies(operator.served)["Toolset/desk"]["tools"] == ["film"]
    readiness = operator.hear()
    assert readiness.reason == "Invalid"
    assert readiness.message.endswith("; generation 1 is still served")
    assert "still served" not in operator.hear(state="failed").message


def test_an_edit_travels_with_the_last_good_version_until_the_pods_accept_it(operator):
    good = operator.apply(BAD_COLUMN)["lastGood"]["Tool/film"]
    assert (good["generation"], good["body"]["statement"]) == (1, GOOD)
    readiness = operator.hear(state="failed", reason="RejectedBySource", message="nope", kept=good["digest"])
    assert readiness.message == "nope; generation 1 is still served"
    assert operator.hear().ready
    now = operator.reconcile()["lastGood"]["Tool/film"]
    assert (now["generation"], now.get("body")) == (2, None)


@pytest.mark.parametrize("edit", [{"limits": {"maxRows": 1}}, {"uid": "made-again"}])
def test_an_invalid_tool_is_left_out_when_it_has_other_permissions_or_is_another_object(operator, edit):
    operator.apply(BAD_SYNTAX, **edit)
    assert "Tool/film" not in bodies(operator.served)
    assert "still served" not in operator.hear().message


def test_a_damaged_catalog_is_as_good_as_none(operator):
    operator.stored[0]["data"]["catalog.json"] = "{"
    assert "lastGood" not in operator.apply(BAD_SYNTAX)


def test_without_the_setting_nothing_is_stored_or_kept():
    operator = Operator()
    first = operator.apply(GOOD)
    operator.hear()
    assert operator.reconcile() == first
    assert "lastGood" not in first
    operator.apply(BAD_SYNTAX)
    assert "Tool/film" not in bodies(operator.served)


def test_a_last_good_version_gets_its_secret_header_from_the_secret():
    operator, headers = Operator(keepLastGood=True), {"X-Api-Key": "canary"}
    operator.source = custom("Source", "db", type="http", baseUrl="https://api.test")
    request = {"type": "http", "method": "GET", "headers": headers}
    operator.apply(None, path="films", **request)
    assert operator.hear().ready
    operator.versions = GoodVersions()

    assert "canary" not in json.dumps(operator.apply(None, path="{{.open", **request))
    reading = input_of(operator.served.package.catalog, operator.served.package.credentials)
    [served] = (each for each in reading.documents if each.id == "Tool/film")
    assert (served.body["path"], served.body["headers"]) == ("films", headers)
