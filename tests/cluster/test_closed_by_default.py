"""A Toolbox closes when it is guarded, and no deletion, typo, blank key or restart opens it again."""

import json

import pytest

from tests.support.cluster import new_namespace
from tests.support.cluster_objects import constant_tool, custom, login, source, toolbox
from tests.support.cluster_operator import stopped
from tests.support.cluster_traffic import CallFailed, accepts_connections, rows, tool_names
from tests.support.guarded import ALLOW_EVERYONE, bearer
from tests.support.waiting import eventually

PODS = custom("AuthService", "pods", type="kubernetes")


@pytest.fixture(scope="module")
def served(shared_database):
    """Starts on the default Toolbox. The tests follow one namespace, in order."""
    with new_namespace("closed") as namespace:
        shared_database.sql("CREATE TABLE rooms (beds int); INSERT INTO rooms VALUES (7)")
        namespace.apply(
            login(shared_database),
            source(shared_database),
            constant_tool("one", 1),
            custom("Toolset", "dba", prebuilt={"source": "db", "toolset": "data"}),
        )
        namespace.wait_ready("tool/one", "toolset/dba")
        eventually(lambda: accepts_connections(namespace.url()))
        yield namespace


def policy(*rules, name="main", **spec):
    return custom("AccessPolicy", name, rules=rules, **spec)


def deny(*tools):
    return {"effect": "deny", "targets": [{"tools": tools}]}


def runs(namespace, tool="one", headers=None):
    try:
        return bool(rows(namespace.url(), tool, headers))
    except CallFailed as error:
        assert "HTTP 401" in str(error) or "HTTP 403" in str(error)
        return False


def test_a_callers_sql_writes_only_once_the_source_says_read_only_false(served, shared_database):
    with pytest.raises(CallFailed, match="read-only"):
        rows(served.url(), "execute_sql", sql="DROP TABLE rooms")
    assert rows(served.url(), "execute_sql", sql="SELECT beds FROM rooms") == [{"beds": 7}]
    eventually(lambda: "set readOnly: false" in str(served.get("source/db")["status"].get("warnings")))

    served.apply(source(shared_database, readOnly=False))
    served.wait_ready("source/db")
    served.wait_ready("toolbox/default")
    assert rows(served.url(), "execute_sql", sql="DELETE FROM rooms RETURNING beds") == [{"beds": 7}]


def test_the_default_toolbox_stays_and_refuses_when_an_auth_service_comes_and_after_it_goes(served):
    containers = served.containers()
    served.apply(PODS)
    served.wait_unready("toolbox/default", "add an AccessPolicy with rules: [{effect: allow")
    audience = served.get("toolbox/default")["status"]["audience"]
    token = bearer(served.kubectl("create", "token", "default", "--audience", audience).strip())
    eventually(lambda: not runs(served))
    assert not runs(served, headers=token)

    served.apply(policy(ALLOW_EVERYONE))
    served.wait_ready("accesspolicy/main")
    assert (runs(served), runs(served, headers=token)) == (False, True)

    with stopped():
        served.delete("authservice/pods", "accesspolicy/main")
    served.wait_unready("toolbox/default", "set allowUnauthenticated: true")
    eventually(lambda: not runs(served, headers=token))
    assert not runs(served)
    assert served.containers() == containers


def test_only_an_admins_word_reopens_it(served):
    served.apply(toolbox(allowUnauthenticated=True))
    served.wait_unready("toolbox/default", "NobodyAllowed")
    assert not runs(served)

    served.apply(toolbox(allowUnauthenticated=True, access="Open"))
    eventually(lambda: runs(served))

    served.apply(policy(ALLOW_EVERYONE))
    served.wait_unready("accesspolicy/main", "set access: Policy")
    eventually(lambda: not runs(served))
    served.apply(toolbox(allowUnauthenticated=True))
    eventually(lambda: runs(served))


def test_a_typo_or_a_rename_lets_no_call_through_and_a_deletion_takes_nothing_else_down(served):
    served.apply(policy(ALLOW_EVERYONE, deny("wipe-al")))
    served.apply(constant_tool("wipe", 2, name="wipe_all"))
    served.wait_unready("accesspolicy/main", 'the tool "wipe-al", which does not exist')
    served.wait_ready("tool/wipe")
    assert not runs(served, "wipe_all")

    served.apply(policy(ALLOW_EVERYONE, deny("wipe_all")))
    served.wait_ready("accesspolicy/main")
    assert (runs(served), runs(served, "wipe_all")) == (True, False)

    served.apply(constant_tool("wipe", 3, name="purge"))
    served.wait_ready("tool/wipe")
    assert (runs(served), runs(served, "purge")) == (True, False)

    served.delete("tool/wipe")
    eventually(lambda: served.get("toolbox/default")["status"]["tools"] == len(tool_names(served.url())))
    assert runs(served)


def test_a_misspelt_toolbox_keeps_a_policys_deny_rules_in_force(served):
    served.apply(policy(ALLOW_EVERYONE), policy(deny("one"), name="typo", toolboxes=["defualt"]))
    served.wait_unready("accesspolicy/typo", "Toolbox defualt does not exist")
    eventually(lambda: not runs(served))
    served.delete("accesspolicy/typo")
    eventually(lambda: runs(served))


@pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])
@pytest.mark.parametrize("key", ["subjects", "targets"])
def test_a_blank_key_in_an_allow_rule_allows_nobody(served, key, flags):
    eventually(lambda: runs(served))
    blank = policy({**ALLOW_EVERYONE, key: None}, name="blank")
    served.kubectl("apply", *flags, "--filename=-", stdin=json.dumps(blank))
    served.wait_unready("accesspolicy/blank", f"rules[0].{key} is blank")
    eventually(lambda: not runs(served))
    served.delete("accesspolicy/blank")


def test_deleting_all_toolboxes_leaves_the_other_kinds(served, tmp_path):
    # kubectl caches the categories of whichever release it met first.
    served.kubectl(f"--cache-dir={tmp_path}", "delete", "toolbox", "--all")
    kinds = {each["kind"] for each in served.list("toolbox-operator")}
    assert kinds >= {"Source", "Tool", "Toolset"}
    assert "Toolbox" not in kinds


def test_an_exposed_toolbox_with_no_policy_says_which_rule_to_add(namespace):
    google = custom("AuthService", "google", type="google", clientId="app", mcpEnabled=True)
    namespace.apply(google, toolbox(replicas=0, ingress={"host": "mcp.test"}))
    namespace.wait_unready("toolbox/default", "NobodyAllowed")
    assert '"access":"Policy"' in namespace.get("configmap/toolbox-default")["data"]["catalog.json"]


def test_a_source_with_a_blank_read_only_is_stored_and_not_served(namespace):
    blank = custom("Source", "db", type="sqlite", database=":memory:")
    blank["spec"]["readOnly"] = None
    namespace.apply(toolbox(replicas=0))
    namespace.kubectl("apply", "--server-side", "--filename=-", stdin=json.dumps(blank))
    namespace.wait_unready("source/db", "readOnly is blank")
