"""ServiceAccount tokens and policies on real pods, and what the author role cannot do."""

import json
import secrets
from base64 import b64decode

import pytest

from tests.support.cluster import CommandFailed, Namespace, new_namespace
from tests.support.cluster_objects import constant_tool, custom, login, secret, source, tool, toolbox, toolset
from tests.support.cluster_traffic import CallFailed, accepts_connections, rows, rpc
from tests.support.guarded import audit_records, bearer, claim
from tests.support.waiting import eventually

CANARY = f"canary-{secrets.token_hex(4)}"
AUTHOR = "author"


class AsAuthor(Namespace):
    """The same namespace, through a user who has the author role and nothing else."""

    def kubectl(self, *arguments, stdin=None):
        return super().kubectl("--as", AUTHOR, *arguments, stdin=stdin)


def accounts(namespace, *names):
    return [{"serviceAccounts": [f"{namespace.name}/{name}" for name in names]}]


@pytest.fixture(scope="module")
def guarded(shared_database):
    """`agent` may call all tools, `reader` those of one toolset, and `banned` is denied all tools."""
    with new_namespace("access") as namespace:
        everything = [{"tools": ["*"]}, {"resources": ["*"]}]
        rules = [
            {"effect": "allow", "subjects": accounts(namespace, "agent", "banned"), "targets": everything},
            {
                "effect": "allow",
                "subjects": accounts(namespace, "reader"),
                "targets": [{"toolsets": ["few"]}],
            },
            {"effect": "deny", "subjects": accounts(namespace, "banned"), "targets": [{"tools": ["*"]}]},
        ]
        namespace.apply(
            *(
                {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
                for name in ("agent", "reader", "banned")
            ),
            toolbox(access="Policy"),
            custom("AuthService", "cluster", type="kubernetes"),
            custom("AccessPolicy", "main", rules=rules),
            login(shared_database),
            source(shared_database),
            constant_tool("one", 1),
            tool("whoami", "SELECT $1::text AS sub", parameters=[claim("sub", "cluster")]),
            toolset("few", "one"),
        )
        namespace.kubectl(
            "create", "rolebinding", AUTHOR, "--user", AUTHOR, "--clusterrole=toolbox-operator-author"
        )
        namespace.wait_ready(
            "tool/one", "tool/whoami", "toolset/few", "authservice/cluster", "accesspolicy/main"
        )
        # A new Service takes a moment to route to its first pod.
        eventually(lambda: accepts_connections(namespace.url()))
        yield namespace


@pytest.fixture
def author(guarded):
    return AsAuthor(guarded.name)


def token_of(namespace, account, audience=None):
    audience = audience or namespace.get("toolbox/default")["status"]["audience"]
    return bearer(namespace.kubectl("create", "token", account, "--audience", audience).strip())


def listed(url, headers):
    return {each["name"] for each in rpc(url, "tools/list", headers=headers)["tools"]}


def refuses(status, url, name, headers):
    with pytest.raises(CallFailed, match=f"HTTP {status}"):
        rows(url, name, headers)


def test_a_service_account_token_names_the_caller(guarded):
    subject = f"system:serviceaccount:{guarded.name}:agent"
    assert rows(guarded.url(), "whoami", token_of(guarded, "agent")) == [{"sub": subject}]
    assert eventually(lambda: audit_records(guarded.logs()))[-1]["caller"] == f"cluster:{subject}"


def test_a_token_for_another_toolbox_or_for_the_api_server_is_refused(guarded):
    for_api_server = bearer(guarded.kubectl("create", "token", "agent").strip())
    for headers in {}, for_api_server, token_of(guarded, "agent", f"toolbox-other.{guarded.name}.svc"):
        refuses(401, guarded.url(), "one", headers)


def test_a_policy_on_a_toolset_means_its_members_on_every_route(guarded):
    reader = token_of(guarded, "reader")
    assert listed(guarded.url(), reader) == {"one"}
    assert rows(guarded.url(), "one", reader) == [{"value": 1}]
    refuses(403, guarded.url(), "whoami", reader)


def test_an_invalid_policy_refuses_what_it_covered_until_it_is_mended(guarded):
    agent, containers = token_of(guarded, "agent"), guarded.containers()
    rule = {"effect": "deny", "targets": [{"tools": ["one"]}]}
    guarded.apply(custom("AccessPolicy", "extra", rules=[{**rule, "condition": "claims.sub =="}]))
    guarded.wait_unready("accesspolicy/extra", "not valid CEL")
    eventually(lambda: "one" not in listed(guarded.url(), agent))
    refuses(403, guarded.url(), "one", agent)
    assert rows(guarded.url(), "whoami", agent)

    guarded.apply(custom("AccessPolicy", "extra", rules=[{**rule, "condition": "claims.sub == 'nobody'"}]))
    guarded.wait_ready("accesspolicy/extra")
    assert rows(guarded.url(), "one", agent) == [{"value": 1}]
    assert guarded.containers() == containers


def test_an_author_cannot_touch_secrets_pods_or_an_admins_objects(guarded, author):
    pod = guarded.pods()[0]["metadata"]["name"]
    for command in [
        ("get", "secrets"),
        ("get", "configmaps"),
        ("label", "secret/db", "toolbox-operator.dev/credentials=source", "--overwrite"),
        ("exec", pod, "--", "true"),
        ("create", "token", "agent"),
        ("delete", "accesspolicy/main"),
        ("delete", "authservice/cluster"),
        ("label", "accesspolicy/main", "ignored=true"),
        ("patch", "toolbox/default", "--type=merge", "--patch", '{"spec": {"access": "Open"}}'),
    ]:
        with pytest.raises(CommandFailed, match=r"(?i)forbidden"):
            author.kubectl(*command)
    for admins_object in toolbox("own"), custom("AccessPolicy", "own", rules=[{"effect": "allow"}]):
        with pytest.raises(CommandFailed, match=r"(?i)forbidden"):
            author.apply(admins_object)


def test_an_author_cannot_use_a_secret_that_is_not_labelled_for_sources(guarded, author, shared_database):
    labels = {"unlabelled": None, "for-logins": "admin", "for-admins": "toolbox", "authority": "ca"}
    guarded.apply(*(secret(name, label, username="u", password=CANARY) for name, label in labels.items()))
    [own] = (
        each["metadata"]["name"] for each in guarded.list("secrets") if "ownerReferences" in each["metadata"]
    )
    thieves = []
    for name, key in [*((name, "password") for name in labels), (own, "credentials.json")]:
        header = {"path": "headers.X-Loot", "secretKeyRef": {"name": name, "key": key}}
        thieves += [
            source(
                shared_database,
                f"login-{name}",
                credentials={"secretRef": {"name": name, "passwordKey": key}},
            ),
            custom("Source", f"header-{name}", type="http", baseUrl=guarded.url(), configFrom=[header]),
        ]
    author.apply(*thieves)
    for thief in thieves:
        guarded.wait_unready(f"source/{thief['metadata']['name']}", "Secret ")
    shipped = guarded.get(f"secret/{own}")["data"]["credentials.json"]
    assert CANARY not in b64decode(shipped).decode()
    assert CANARY not in json.dumps(guarded.list("toolbox-operator,configmaps,events")) + guarded.logs()


def test_an_author_cannot_read_a_pods_files(guarded, author, shared_database):
    path = "/etc/toolbox/credentials.json"
    author.apply(
        custom("ToolboxResource", "direct", type="file", path=path),
        custom("ToolboxResource", "climbing", type="file", path=f"/data/..{path}"),
        custom("ToolboxResource", "any", type="file", uriTemplate="file://{path}", allowedPaths=["/etc"]),
        custom("Source", "file", type="sqlite", database=path),
        source(
            shared_database,
            "passfile",
            credentials={"secretRef": {"name": "db"}},
            queryParams={"passfile": path},
        ),
        custom("Source", "memory", type="sqlite", database=":memory:"),
        custom("Tool", "any-sql", type="sqlite-execute-sql", source="memory", description="Runs SQL."),
        tool("variable", "SELECT '${HOME}' AS home"),
    )
    for name in "toolboxresource/direct", "toolboxresource/climbing", "toolboxresource/any", "source/file":
        guarded.wait_unready(name, "data volume")
    guarded.wait_unready("source/passfile", "passfile")
    guarded.wait_ready("tool/any-sql", "tool/variable")
    agent = token_of(guarded, "agent")
    with pytest.raises(CallFailed, match=r"(?i)authoriz|ATTACH"):
        rows(guarded.url(), "any-sql", agent, sql=f"ATTACH '{path}' AS loot")
    with pytest.raises(CallFailed, match="does not exist"):
        rpc(guarded.url(), "resources/read", {"uri": f"file://{path}"}, agent)
    assert rows(guarded.url(), "variable", agent) == [{"home": "${HOME}"}]


def test_an_author_cannot_rename_or_relabel_a_way_out_of_a_policy_on_all_tools(guarded, author):
    disguised = constant_tool("disguised", 2, name="innocent", annotations={"readOnlyHint": True})
    disguised["metadata"]["labels"] = {"policy": "none", "toolbox-operator.dev/default": "true"}
    author.apply(disguised, toolset("aside", "disguised"), toolset("few", "one", "disguised"))
    guarded.wait_ready("tool/disguised", "toolset/aside", "toolset/few")
    assert rows(guarded.url(), "innocent", token_of(guarded, "agent")) == [{"value": 2}]
    banned = token_of(guarded, "banned")
    for url in guarded.url(), f"{guarded.url()}/aside", f"{guarded.url()}/few":
        assert listed(url, banned) == set()
        refuses(403, url, "innocent", banned)
    author.apply(toolset("few", "one"))
    guarded.wait_ready("toolset/few")
