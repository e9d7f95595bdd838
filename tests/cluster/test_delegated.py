"""Valkey and MongoDB beside PostgreSQL in one Toolset, on pods of the delegated image."""

import json

import pytest

from tests.support.cluster import new_namespace, node_address
from tests.support.cluster_objects import constant_tool, custom, login, secret, source, toolbox, toolset
from tests.support.cluster_traffic import CallFailed, rows, steady_traffic, tool_names
from tests.support.definitions import parameter
from tests.support.guarded import ALLOW_EVERYONE
from tests.support.stores import ADD_GUESTS, FIND_GUESTS, VALKEY_PASSWORD, mongodb_server, valkey_server
from tests.support.waiting import eventually

TOOLS = ("one", "echo", "add-guests", "find-guests")
RULES = [
    ALLOW_EVERYONE,
    {
        "name": "polite",
        "effect": "deny",
        "targets": [{"tools": ["echo"]}],
        "condition": "arguments.text == 'rude'",
    },
]
KILL_CHILDREN = """
import os, pathlib
for process in pathlib.Path("/proc").glob("[0-9]*"):
    if (process / "comm").read_text() == "toolbox\\n":
        os.kill(int(process.name), 9)
        print(process.name)
"""


def from_secret(key):
    return [{"path": key, "secretKeyRef": {"name": "stores", "key": key}}]


def delegated_tool(name, type, source, config, **spec):
    return custom("Tool", name, type=type, source=source, description="For a test.", config=config, **spec)


def echoes(url):
    try:
        return rows(url, "echo", text="there") == ["there"]
    except (CallFailed, ConnectionRefusedError):
        return False


@pytest.fixture(scope="module")
def mixed(node_postgres):
    database, host = node_postgres.new_database(), node_address()
    with valkey_server(host) as valkey, mongodb_server(host) as mongodb, new_namespace() as namespace:
        namespace.apply(
            toolbox(
                replicas=1,
                delegatedTypes=["valkey", "mongodb"],
                access="Policy",
                screening=[{"maskColumns": ["passport"]}],
            ),
            custom("AccessPolicy", "cache", rules=RULES),
            login(database),
            secret("stores", password=VALKEY_PASSWORD, uri=f"mongodb://{mongodb}"),
            source(database),
            custom(
                "Source",
                "cache",
                type="valkey",
                config={"address": [valkey]},
                configFrom=from_secret("password"),
            ),
            custom("Source", "documents", type="mongodb", configFrom=from_secret("uri")),
            constant_tool("one", 1),
            delegated_tool(
                "echo", "valkey", "cache", {"commands": [["ECHO", "$text"]]}, parameters=[parameter("text")]
            ),
            delegated_tool("add-guests", "mongodb-insert-many", "documents", ADD_GUESTS),
            delegated_tool("find-guests", "mongodb-find", "documents", FIND_GUESTS),
            toolset("mixed", *TOOLS),
        )
        namespace.wait_ready("toolset/mixed")
        eventually(lambda: echoes(namespace.url()))
        yield namespace


def audited(namespace, name):
    lines = [json.loads(line) for line in namespace.logs().splitlines() if line.startswith("{")]
    return {line["decision"] for line in lines if line["message"] == "audit" and line.get("name") == name}


def test_delegated_tools_pass_through_policy_masking_and_audit(mixed):
    url = mixed.get("toolset/mixed")["status"]["url"]
    assert tool_names(url) == set(TOOLS)
    assert rows(url, "one") == [{"value": 1}]
    assert rows(url, "echo", text="hello") == ["hello"]
    with pytest.raises(CallFailed, match="HTTP 403"):
        rows(url, "echo", text="rude")
    rows(url, "add-guests", data='[{"name": "Ann", "city": "Oslo", "passport": "X1"}]')
    [guest] = rows(url, "find-guests", city="Oslo")
    assert guest["name"] == "Ann"
    assert guest["passport"] != "X1"
    eventually(lambda: audited(mixed, "echo") == {"allowed", "refused"})


def test_killed_children_come_back_while_native_calls_go_on(mixed):
    url, containers = mixed.url(), mixed.containers()

    with steady_traffic(url, "one"):
        killed = mixed.kubectl("exec", "deployment/toolbox-default", "--", "python3", "-c", KILL_CHILDREN)
        assert len(killed.split()) == 2
        eventually(lambda: echoes(url))
    assert mixed.containers() == containers


def test_a_source_says_why_its_type_or_its_fields_are_refused(mixed):
    fields = {"address": [f"{node_address()}:1"], "passwort": "mistyped"}
    mixed.apply(
        custom("Source", "unlisted", type="redis", config={"address": fields["address"]}),
        custom("Source", "typo", type="valkey", config=fields, configFrom=from_secret("password")),
    )
    mixed.wait_unready("source/unlisted", "spec.delegatedTypes")
    assert VALKEY_PASSWORD not in mixed.wait_unready("source/typo", 'unknown field "passwort"')["message"]
    assert rows(mixed.url(), "echo", text="still here") == ["still here"]
