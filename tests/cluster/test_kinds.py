"""Each kind on real pods, beyond the main path: prompts, resources, prebuilt tools and several Toolboxes."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.cluster import CommandFailed, new_namespace
from tests.support.cluster_objects import (
    CREDENTIALS_LABEL,
    constant_tool,
    custom,
    login,
    source,
    tool,
    toolbox,
    toolset,
)
from tests.support.cluster_traffic import rows, rpc, tool_names
from tests.support.waiting import eventually


def labelled(manifest, **labels):
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}


def config_map(name, labels=None, **content):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, **content}


def sqlite_file():
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("PRAGMA page_size=512; CREATE TABLE birds AS SELECT 'wren' AS name")
        return base64.b64encode(database.serialize()).decode()


@pytest.fixture(scope="module")
def shared(node_postgres):
    """Two Toolboxes: `side` has the objects of the team `side`, and `default` those of no team."""
    database = node_postgres.new_database()
    database.sql("CREATE TABLE rooms AS SELECT 7 AS beds; GRANT SELECT ON rooms TO PUBLIC")
    others = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    with new_namespace() as namespace:
        namespace.apply(
            config_map("birds", binaryData={"birds.db": sqlite_file()}),
            toolbox(selector=others, dataVolumes=[{"name": "birds", "configMap": {"name": "birds"}}]),
            toolbox("side", selector={"matchLabels": {"team": "side"}}),
            login(database),
            source(database),
        )
        namespace.wait_ready("toolbox/default", "toolbox/side", "source/db")
        yield namespace


def test_a_prompt_is_served_with_its_arguments_filled_in(shared):
    messages = [{"content": "Plan a day in {{.city}}."}]
    shared.apply(custom("Prompt", "plan", name="plan_day", messages=messages, arguments=[{"name": "city"}]))
    shared.wait_ready("prompt/plan")

    prompt = rpc(shared.url(), "prompts/get", {"name": "plan_day", "arguments": {"city": "Basel"}})

    assert prompt["messages"][0]["content"]["text"] == "Plan a day in Basel."


def test_a_resource_follows_its_config_map_once_that_is_labelled(shared):
    def text():
        return rpc(shared.url(), "resources/read", {"uri": "docs://guide"})["contents"][0]["text"]

    origin = {"configMapKeyRef": {"name": "guide", "key": "text"}}
    shared.apply(
        config_map("guide", data={"text": "first"}),
        custom("ToolboxResource", "guide", uri="docs://guide", textFrom=origin),
    )
    shared.wait_unready("toolboxresource/guide", f"kubectl label configmap guide {CREDENTIALS_LABEL}=source")

    shared.kubectl("label", "configmap", "guide", f"{CREDENTIALS_LABEL}=source")
    shared.wait_ready("toolboxresource/guide")
    assert text() == "first"

    shared.patch("configmap/guide", {"data": {"text": "second"}})
    eventually(lambda: text() == "second", timeout=60)


def test_a_prebuilt_toolset_serves_its_tools_under_a_prefix(shared):
    shared.apply(custom("Toolset", "dba", prebuilt={"source": "db", "toolset": "data", "prefix": "pg_"}))
    shared.wait_ready("toolset/dba")
    url = shared.get("toolset/dba")["status"]["url"]

    assert {"pg_execute_sql", "pg_list_tables"} <= tool_names(url)
    assert rows(url, "pg_execute_sql", sql="SELECT beds FROM rooms") == [{"beds": 7}]


def test_a_prebuilt_toolset_is_ready_without_the_tool_whose_extension_is_missing(shared):
    shared.apply(custom("Toolset", "watch", prebuilt={"source": "db", "toolset": "monitor"}))
    shared.wait_ready("toolset/watch")
    status = shared.get("toolset/watch")["status"]

    listed = [each["name"] for each in rpc(status["url"], "tools/list", {})["tools"]]
    assert len(listed) == status["tools"] == 5 and "list_query_stats" not in listed
    [warning] = status["warnings"]
    assert "list_query_stats is left out" in warning and "pg_stat_statements" in warning


def test_a_misspelt_column_shows_in_the_status_of_the_tool_and_its_toolset(shared):
    shared.apply(tool("beds", "SELECT bedz FROM rooms"), toolset("rooms", "beds"))

    shared.wait_unready("tool/beds", "bedz")
    shared.wait_unready("toolset/rooms", "MembersNotReady")
    warnings = shared.list("events", "--field-selector=involvedObject.name=beds,type=Warning")
    assert len(warnings) == 1
    assert "bedz" in warnings[0]["message"]

    shared.apply(tool("beds", "SELECT beds FROM rooms"))
    shared.wait_ready("tool/beds", "toolset/rooms")


def test_sqlite_reads_a_data_volume_and_no_other_file(shared):
    shared.apply(
        custom("Source", "birds", type="sqlite", database="/data/birds/birds.db", readOnly=True),
        custom("Source", "outside", type="sqlite", database="/data/birds/../../etc/toolbox/credentials.json"),
        tool("birds", "SELECT name FROM birds", source="birds", type="sqlite-sql"),
    )
    shared.wait_ready("tool/birds")

    assert rows(shared.url(), "birds") == [{"name": "wren"}]
    shared.wait_unready("source/outside", "not under a data volume")


def test_toolboxes_share_a_namespace_by_selector(shared):
    shared.apply(
        constant_tool("main", 1),
        labelled(constant_tool("aside", 2), team="side"),
        labelled(constant_tool("stray", 3), team="nobody"),
    )
    shared.wait_ready("tool/main", "tool/aside")

    assert tool_names(shared.url("side")) == {"aside"}
    assert {"main", "aside", "stray"} & tool_names(shared.url()) == {"main"}
    assert shared.get("tool/aside")["status"]["servedBy"] == [{"toolbox": "side", "url": shared.url("side")}]
    assert [each["toolbox"] for each in shared.get("source/db")["status"]["servedBy"]] == ["default", "side"]
    shared.wait_unready("tool/stray", "NotSelected")


def test_scaling_a_toolbox_restarts_no_pod_and_keeps_a_budget_for_several(shared):
    first = shared.containers("toolbox-side")

    shared.kubectl("scale", "toolbox/side", "--replicas=2")
    shared.wait_ready("toolbox/side")
    assert shared.get("toolbox/side")["status"]["readyReplicas"] == 2
    assert first < shared.containers("toolbox-side")
    assert shared.get("poddisruptionbudget/toolbox-side")["spec"]["maxUnavailable"] == 1

    shared.kubectl("scale", "toolbox/side", "--replicas=1")
    eventually(lambda: shared.get("poddisruptionbudget/toolbox-side") is None, timeout=60)


def test_the_operator_leaves_alone_an_object_that_is_not_its_own(shared):
    shared.apply(
        config_map("toolbox-taken", data={"mine": "yes"}),
        toolbox("taken", selector={"matchLabels": {"a": "b"}}),
    )

    shared.wait_unready("toolbox/taken", "ConfigMap toolbox-taken exists and is not the operator's")
    assert shared.get("configmap/toolbox-taken")["data"] == {"mine": "yes"}
    assert shared.get("deployment/toolbox-taken") is None
    shared.delete("toolbox/taken")


def test_a_deeply_nested_tool_is_refused_and_holds_up_no_other(shared):
    manifest = json.dumps(constant_tool("deep", 1, config={"a": "NESTED"}))
    shared.kubectl("create", "--filename=-", stdin=manifest.replace('"NESTED"', "[" * 3000 + "]" * 3000))
    shared.apply(constant_tool("shallow", 1))

    shared.wait_ready("tool/shallow")
    shared.kubectl("wait", "--for=condition=Stalled", "tool/deep")
    shared.delete("tool/deep")


@pytest.mark.parametrize(
    ("manifest", "complaint"),
    [
        (custom("Tool", "t", type="postgres-sql", source="db"), "needs a source and a statement"),
        (custom("Source", "s", type="postgres", credentials={}), "set exactly one of secretRef, managed"),
        (custom("Source", "s", type="postgres", port=70000), "less than or equal to 65535"),
        (custom("Source", "s", type="postgres", password="inline"), "password"),
        (custom("AccessPolicy", "p", rules=[{"effect": "Deny"}]), "Unsupported value"),
        (toolbox("with.dot"), "at most 55 characters and no dot"),
    ],
)
def test_the_api_server_refuses_plain_mistakes(shared, manifest, complaint):
    with pytest.raises(CommandFailed, match=complaint):
        shared.apply(manifest)
