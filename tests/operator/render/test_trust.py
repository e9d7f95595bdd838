"""What an author can and cannot reach, and that no fault opens access."""

import json

import pytest

from tests.support.cluster_objects import (
    CREDENTIALS_LABEL,
    constant_tool,
    custom,
    secret,
    tool,
    toolbox,
    toolset,
)
from tests.support.guarded import ALLOW_EVERYONE
from tests.support.rendering import (
    bodies,
    child,
    credentials,
    database,
    reason,
    render,
    render_all,
    with_metadata,
)
from toolbox_mcp.catalog.build import build_catalog
from toolbox_mcp.catalog.rendered import input_of
from toolbox_mcp.plugin import Plugin
from toolbox_mcp.plugin.package import InstalledPlugins
from toolbox_mcp.sources import registry
from toolbox_operator.render.environment import Issuer
from toolbox_operator.render.secrets import SecretResolver

CANARY = "canary-7f3a9"
KEYS = ("username", "password", "tls.crt", "tls.key", "ca.key")
ADMIN = {"host": "primary.test", "port": "5432", "dbname": "hotels", "username": "root", "password": CANARY}
MANAGED = {"managed": {"adminSecretRef": {"name": "admin"}}}


def config_from(path, name="s", key="password"):
    return [{"path": path, "secretKeyRef": {"name": name, "key": key}}]


def everything_said(rendered):
    """All that leaves the operator: the children, with the Secret decoded, and every message."""
    values = [[each.value for each in listed] for listed in rendered.package.credentials.values.values()]
    return json.dumps([rendered.children, values]) + repr(
        [each.problem for each in rendered.entries.values()]
    )


def broken_on_the_server(rendered):
    reading = input_of(rendered.package.catalog, rendered.package.credentials)
    return {(kind, name) for kind, name, _ in build_catalog(reading.documents, reading.sandbox).access.broken}


@pytest.mark.parametrize("label", [None, "admin", "toolbox", "ca", "operator", "true"])
@pytest.mark.parametrize(
    "fields",
    [
        {"credentials": {"secretRef": {"name": "s"}}},
        {"configFrom": config_from("queryParams.application_name")},
        {"tls": {"caSecretRef": {"name": "s", "key": "ca.key"}}},
        {"tls": {"certSecretRef": {"name": "s"}}},
        {"embeddingModels": {"m": {"type": "gemini"}}, "configFrom": config_from("embeddingModels.m.apiKey")},
    ],
)
def test_a_source_reads_only_secrets_labelled_source(label, fields):
    rendered = render(secret("s", label, **dict.fromkeys(KEYS, CANARY)), database(**fields))

    assert reason(rendered, "Source/db") in ("MissingSecret", "NotAllowed")
    assert CANARY not in everything_said(rendered)


def test_a_missing_label_is_answered_with_the_command_that_adds_it():
    rendered = render(
        secret("s", None), database(credentials={"secretRef": {"name": "s"}}), constant_tool("t", 1)
    )

    assert (
        f"kubectl label secret s {CREDENTIALS_LABEL}=source" in rendered.entries["Source/db"].problem.message
    )
    assert reason(rendered, "Tool/t") == "SourceNotReady"


def test_relabelling_the_operators_own_secret_does_not_make_it_readable():
    labels = {CREDENTIALS_LABEL: "source", "app.kubernetes.io/managed-by": "toolbox-operator"}
    own = with_metadata(secret("s", password=CANARY), labels=labels)

    assert reason(render(own, database(configFrom=config_from("password"))), "Source/db") == "NotAllowed"


def test_a_secret_labelled_ca_gives_its_certificate():
    rendered = render(secret("s", "ca", **{"ca.crt": "PEM"}), database(tls={"caSecretRef": {"name": "s"}}))

    assert [each.value for each in rendered.entries["Source/db"].credentials] == ["PEM"]


def test_a_credential_that_a_spec_writes_out_reaches_the_secret_and_no_config_map():
    headers = {"Authorization": f"Bearer {CANARY}", "Accept": "text/csv"}
    fields = {
        "baseUrl": f"https://api.test/?key={CANARY}",
        "headers": headers,
        "queryParams": {"appid": CANARY},
    }
    model = {"type": "openai", "baseUrl": "https://models.test", "model": "m", "apiKey": CANARY}
    rendered = render(
        custom("Source", "api", type="http", embeddingModels={"m": model}, **fields),
        custom(
            "Tool", "t", type="http", source="api", description="D.", method="GET", path="a", headers=headers
        ),
        toolbox(screening=[{"webhook": {"url": "https://scan.test", "headers": headers}}], keepLastGood=True),
    )

    assert CANARY not in json.dumps([each for each in rendered.children if each["kind"] != "Secret"])
    assert [each.problem for each in rendered.entries.values() if each.problem] == []
    assert bodies(rendered)["Source/api"]["headers"]["Accept"] == "text/csv"
    served = {
        e.id: e.body for e in input_of(rendered.package.catalog, rendered.package.credentials).documents
    }
    assert fields.items() <= served["Source/api"].items()
    assert served["Tool/t"]["headers"] == headers


def test_a_duckdb_source_that_lists_no_folder_says_so_to_a_pod_of_any_release():
    rendered = render(custom("Source", "lake", type="duckdb", database=":memory:"))

    assert bodies(rendered)["Source/lake"]["allowedDirectories"] == []


def test_a_password_reaches_the_secret_and_nothing_else():
    def rendered_with(password, **environment):
        source = database(credentials={"secretRef": {"name": "s"}})
        return render(secret("s", password=password), source, **environment)

    rendered = rendered_with(CANARY)

    assert credentials(rendered, "Source/db") == {"password": CANARY}
    assert CANARY not in json.dumps([each for each in rendered.children if each["kind"] != "Secret"])
    assert CANARY not in repr(rendered)
    assert rendered.template == rendered_with("another").template
    for other in (rendered_with("another"), rendered_with(CANARY, seeds={"default": "other"})):
        assert other.revision != rendered.revision
        assert other.entries["Source/db"].digest != rendered.entries["Source/db"].digest


def test_a_message_about_a_value_from_a_secret_does_not_show_it():
    source = custom("Source", "db", type="sqlite", configFrom=config_from("database"))

    problem = render(secret("s", password=f"/{CANARY}"), source).entries["Source/db"].problem

    assert problem.message.startswith("[redacted] is not under a data volume")


@pytest.mark.parametrize(
    "manifest",
    [
        custom("Source", "x", type="sqlite", database="/etc/toolbox/credentials.json"),
        custom("Source", "x", type="sqlite", database="file:../etc/passwd?mode=ro"),
        custom("Source", "x", type="sqlite", config={"database": "/etc/passwd"}),
        database("x", queryParams={"sslrootcert": "/etc/toolbox/credentials.json"}),
        database("x", queryParams={"passfile": "/etc/toolbox/credentials.json"}),
        custom("ToolboxResource", "x", type="file", path="/etc/toolbox/credentials.json"),
        custom("ToolboxResource", "x", type="file", path="docs/../../etc/toolbox/credentials.json"),
        custom("ToolboxResource", "x", type="file", uriTemplate="file:///{path}", allowedPaths=["/etc"]),
    ],
)
def test_no_field_leads_to_a_pods_own_files(manifest):
    rendered = render(toolbox(dataVolumes=[{"name": "docs", "emptyDir": {}}]), manifest)

    assert reason(rendered, f"{manifest['kind']}/x") == "Invalid"
    assert list(bodies(rendered)) == ["Toolbox/default"]


def test_a_file_under_a_data_volume_need_not_exist_where_the_operator_runs():
    resource = custom("ToolboxResource", "x", type="file", path="/data/docs/guide.md")

    assert (
        reason(render(toolbox(dataVolumes=[{"name": "docs", "emptyDir": {}}]), resource), "ToolboxResource/x")
        is None
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"config": {"type": "redis"}},
        {"config": {"kind": "tool"}},
        {"config": {"name": "other"}},
        {"config": {"tls": "x"}, "tls": {"caSecretRef": {"name": "s", "key": "password"}}},
        {"config": {"password": "inline"}},
        {"config": {"host": "twice.test"}},
        {"configFrom": config_from("type")},
        {"configFrom": config_from("name")},
        {"configFrom": config_from("host.deeper")},
        {"configFrom": config_from("password") + config_from("password.deeper")},
        {"embeddingModels": {"m": {"kind": "source"}}},
    ],
)
def test_config_and_config_from_cannot_change_what_a_source_is(fields):
    assert reason(render(secret("s", password="redis"), database(**fields)), "Source/db") == "Invalid"


def test_a_delegated_type_is_served_only_where_an_admin_lists_it():
    cache = custom("Source", "cache", type="redis", config={"address": ["cache.test:6379"]})

    assert reason(render(cache), "Source/cache") == "NotAllowed"
    allowed = render(cache, toolbox(delegatedTypes=["redis"]), delegated_image="with-toolbox")
    assert bodies(allowed)["Source/cache"]["address"] == ["cache.test:6379"]
    assert (
        child(allowed, "Deployment")["spec"]["template"]["spec"]["containers"][0]["image"] == "with-toolbox"
    )


def test_a_delegated_name_that_a_plugin_supplies_needs_no_permission(monkeypatch):
    events = custom("Source", "events", type="clickhouse", config={"database": ":memory:"})
    assert reason(render(events), "Source/events") == "NotAllowed"

    plugin = Plugin(sources={"clickhouse": registry.NATIVE_SOURCES["sqlite"].load()})
    monkeypatch.setattr("toolbox_mcp.catalog.types.installed_plugins", lambda: InstalledPlugins([plugin], []))
    rendered = render(events)

    assert reason(rendered, "Source/events") is None
    assert bodies(rendered)["Source/events"]["type"] == "clickhouse"
    assert reason(render(events, toolbox(delegatedTypes=["redis"])), "Source/events") == "NotAllowed"


def test_embedding_is_no_way_to_delegate_a_native_source():
    parameter = {"name": "q", "type": "string", "description": "Text.", "embeddedBy": "m"}
    holder = database("holder", embeddingModels={"m": {"type": "gemini", "model": "any"}})

    rendered = render(
        holder, database(), tool("near", "SELECT $1", parameters=[parameter]), constant_tool("plain", 1)
    )

    assert (reason(rendered, "Tool/near"), reason(rendered, "Tool/plain")) == ("NotAllowed", None)


def test_an_admin_password_goes_to_its_own_host_and_to_no_pod():
    labels = {"app.kubernetes.io/managed-by": "toolbox-operator", CREDENTIALS_LABEL: "operator"}
    record = with_metadata(secret("toolbox-login.db", username="reader_a", password="reads"), labels=labels)
    source = database(host="replica.test", credentials=MANAGED)
    hosts = {"toolbox-operator.dev/hosts": "replica.test"}
    admin = with_metadata(secret("admin", "admin", **ADMIN), annotations=hosts)

    waiting = render(admin, source)
    namespace = render_all(toolbox(), admin, source, record)

    assert reason(waiting, "Source/db") == "Pending"
    assert (namespace.logins["db"].admin.host, namespace.logins["db"].access.schemas) == (
        "primary.test",
        ("public",),
    )
    assert credentials(namespace.toolboxes[0], "Source/db") == {"user": "reader_a", "password": "reads"}
    assert CANARY not in everything_said(namespace.toolboxes[0]) + repr(namespace.logins)


@pytest.mark.parametrize(
    ("fields", "grants", "annotations", "allowed"),
    [
        ({"database": "payroll"}, {}, {}, False),
        ({"database": "payroll"}, {}, {"databases": "hotels, payroll"}, True),
        ({}, {}, {"databases": "payroll"}, False),
        ({}, {"schemas": ["private"]}, {}, False),
        ({}, {"tables": ["rooms", "private.cards"]}, {}, False),
        ({}, {"tables": ["rooms"]}, {}, True),
        ({}, {"schemas": ["private"]}, {"schemas": "*"}, True),
        ({"type": "mysql"}, {"schemas": ["mysql"]}, {"schemas": "*"}, False),
        ({"type": "mysql"}, {"tables": ["rooms"]}, {}, True),
    ],
)
def test_an_admin_secret_limits_what_may_be_granted(fields, grants, annotations, allowed):
    annotations = {f"toolbox-operator.dev/{key}": value for key, value in annotations.items()}
    admin = with_metadata(secret("admin", "admin", **ADMIN), annotations=annotations)
    credentials = {"managed": MANAGED["managed"] | grants}

    namespace = render_all(
        toolbox(), admin, database(host="primary.test", port=5432, credentials=credentials, **fields)
    )

    assert bool(namespace.logins) == allowed
    assert reason(namespace.toolboxes[0], "Source/db") == ("Pending" if allowed else "NotAllowed")


def test_a_managed_login_needs_a_secret_labelled_admin():
    assert (
        render_all(toolbox(), secret("admin", "source", **ADMIN), database(credentials=MANAGED)).logins == {}
    )


OIDC = {"type": "generic", "audience": "a", "authorizationServer": "https://id.test"}
SCREENED = {"screening": [{"webhook": {"url": "https://scan.test"}}]}


@pytest.mark.parametrize(
    ("manifest", "document"),
    [
        (custom("AccessPolicy", "x", rules=[{"effect": "deny", "condition": "1 +"}]), ("accessPolicy", "x")),
        (custom("AccessPolicy", "x", rules=[{"effect": "deny"}], toolboxes="default"), ("accessPolicy", "x")),
        (custom("AuthService", "x", type="generic"), ("authService", "x")),
        (custom("AuthService", "x", type="kubernetes"), ("authService", "x")),
        (custom("AuthService", "x", **OIDC, configFrom=config_from("ca")), ("authService", "x")),
        (toolbox(screening=[{"patterns": ["("]}]), ("settings", "")),
        (toolbox(**SCREENED, configFrom=config_from("screening.0.webhook.headers.Key")), ("settings", "")),
    ],
)
def test_a_faulty_restriction_reaches_the_server_as_broken(manifest, document):
    rendered = render(manifest)

    assert broken_on_the_server(rendered) == {document}
    message = rendered.entries[f"{manifest['kind']}/{manifest['metadata']['name']}"].problem.message
    assert message.count("what it covers is refused") == 1
    assert "refusedByOperator" not in message


def test_an_unforeseen_error_costs_only_its_object_and_opens_nothing(monkeypatch):
    def fail(*_):
        raise KeyError(CANARY)

    monkeypatch.setattr(SecretResolver, "read", fail)
    rendered = render(
        database("faulty", configFrom=config_from("password")),
        custom("ToolboxResource", "faulty", textFrom={"configMapKeyRef": {"name": "c", "key": "k"}}),
        custom("AuthService", "faulty", **OIDC, configFrom=config_from("ca")),
        database(),
        constant_tool("sound", 1),
    )

    assert set(bodies(rendered)) == {"Toolbox/default", "AuthService/faulty", "Source/db", "Tool/sound"}
    assert broken_on_the_server(rendered) == {("authService", "faulty")}
    assert CANARY not in everything_said(rendered)


def test_faulty_telemetry_is_dropped_and_refuses_nothing():
    otlp = {"endpoint": "http://collector.test", "headersSecretRef": {"name": "s"}}

    rendered = render(toolbox(telemetry={"otlp": otlp}), secret("s", "toolbox", key="two\nlines"))

    assert rendered.problem.message.startswith("telemetry is off")
    assert broken_on_the_server(rendered) == set()


def test_a_selector_filters_no_policy_and_hides_no_toolset_that_one_targets():
    picked = with_metadata(constant_tool("drop", 1), labels={"team": "a"})
    policy = custom("AccessPolicy", "p", rules=[{"effect": "deny", "targets": [{"toolsets": ["risky"]}]}])
    selector = {"matchLabels": {"team": "a"}}

    rendered = render(
        toolbox(selector=selector),
        database(),
        picked,
        constant_tool("other", 2),
        toolset("risky", "drop", "other"),
        policy,
    )

    assert "AccessPolicy/p" in bodies(rendered)
    assert bodies(rendered)["Toolset/risky"]["tools"] == ["drop"]


def test_a_policy_follows_the_served_name_and_a_deny_keeps_the_written_one_too():
    targets = [{"tools": ["find", "pg_list"]}]
    rules = [{**ALLOW_EVERYONE, "effect": effect, "targets": targets} for effect in ("allow", "deny")]

    rendered = render(
        database(),
        constant_tool("find", 1, name="find_all"),
        constant_tool("list", 2, name="pg_list"),
        custom("AccessPolicy", "p", rules=rules),
    )

    allow, deny = (rule["targets"][0]["tools"] for rule in bodies(rendered)["AccessPolicy/p"]["rules"])
    assert (allow, deny) == (["find_all", "pg_list"], ["find_all", "pg_list", "find"])


def test_a_policy_applies_to_the_toolboxes_that_it_names_and_reports_a_missing_one():
    policy = custom("AccessPolicy", "p", toolboxes=["a", "typo"], rules=[ALLOW_EVERYONE])

    a, b = render_all(toolbox("a"), toolbox("b"), policy).toolboxes

    assert ("AccessPolicy/p" in bodies(a), "AccessPolicy/p" in bodies(b)) == (True, False)
    assert reason(a, "AccessPolicy/p") == "MissingReference"
    assert broken_on_the_server(a) == set()


def test_each_toolbox_has_its_own_audience_for_service_account_tokens():
    keys = json.dumps({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "A" * 43}]})
    pods = custom("AuthService", "pods", type="kubernetes")

    toolboxes = render_all(
        toolbox("a"), toolbox("b"), pods, issuer=Issuer("https://k8s.test", keys)
    ).toolboxes

    audiences = [bodies(each)["AuthService/pods"]["audience"] for each in toolboxes]
    assert (
        audiences
        == [each.details["audience"] for each in toolboxes]
        == ["toolbox-a.travel.svc", "toolbox-b.travel.svc"]
    )
    assert broken_on_the_server(toolboxes[0]) == set()


@pytest.mark.parametrize(
    ("fields", "services", "exposed"),
    [
        ({}, [], False),
        ({}, [custom("AuthService", "id", **OIDC)], False),
        ({}, [custom("AuthService", "id", **OIDC, mcpEnabled=True)], True),
        ({"access": "Policy"}, [], True),
        ({"allowUnauthenticated": True}, [], True),
    ],
)
def test_a_toolbox_leaves_the_cluster_only_with_authentication_or_explicit_consent(fields, services, exposed):
    route = {"host": "mcp.test", "parentRefs": [{"name": "edge"}]}
    ways_in = {"ingress": {"host": "mcp.test"}, "httpRoute": route, "service": {"type": "LoadBalancer"}}

    rendered = render(
        toolbox(**ways_in, **fields), *services, custom("AccessPolicy", "p", rules=[ALLOW_EVERYONE])
    )

    service = child(rendered, "Service")["spec"]
    assert {
        bool(child(rendered, "Ingress")),
        bool(child(rendered, "HTTPRoute")),
        service["type"] == "LoadBalancer",
    } == {exposed}
    assert ("admin" in [port["name"] for port in service["ports"]]) != exposed
    assert (rendered.problem and rendered.problem.reason) == (None if exposed else "Unauthenticated")


@pytest.mark.parametrize(
    ("fields", "others", "access"),
    [
        ({}, [], "Open"),
        ({}, [custom("AccessPolicy", "p", dryRun=True, rules=[ALLOW_EVERYONE])], "Open"),
        ({}, [custom("AccessPolicy", "p", toolboxes=["typo"], rules=[ALLOW_EVERYONE])], "Policy"),
        ({}, [custom("AuthService", "id", **OIDC)], "Policy"),
        ({"service": {"type": "NodePort"}, "allowUnauthenticated": True}, [], "Policy"),
        ({"access": "Open"}, [custom("AuthService", "id", **OIDC)], "Open"),
    ],
)
def test_access_left_out_is_policy_once_a_toolbox_is_exposed_or_guarded(fields, others, access):
    rendered = render(toolbox(**fields), *others)

    assert bodies(rendered)["Toolbox/default"].get("access", "Open") == rendered.details["access"] == access
    assert (rendered.problem and rendered.problem.reason) == (None if access == "Open" else "NobodyAllowed")


@pytest.mark.parametrize(
    ("access", "rule"),
    [("Open", ALLOW_EVERYONE), ("Policy", {"effect": "allow"})],
    ids=["open", "no subjects"],
)
def test_a_policy_that_only_the_operator_refuses_is_invalid_on_the_pods_too(access, rule):
    rendered = render(toolbox(access=access), custom("AccessPolicy", "p", rules=[rule]))

    assert reason(rendered, "AccessPolicy/p") == "Invalid"
    assert broken_on_the_server(rendered) == {("accessPolicy", "p")}


def test_a_blank_restriction_that_kubectl_dropped_is_found_in_its_annotation():
    applied = json.dumps({"spec": {"authRequired": None, "title": None}}, separators=(",", ":"))
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": applied}
    blank, mended = constant_tool("blank", 1), constant_tool("mended", 2, authRequired=[])

    rendered = render(database(), *(with_metadata(each, annotations=annotations) for each in (blank, mended)))

    assert rendered.entries["Tool/blank"].problem.message.startswith("authRequired is blank")
    assert {"Tool/blank", "Tool/mended"} & set(bodies(rendered)) == {"Tool/mended"}


@pytest.mark.parametrize(("fields", "read_only"), [({}, {"free", "pasted"}), ({"readOnly": False}, set())])
def test_only_sql_that_a_caller_writes_is_read_only_by_default(fields, read_only):
    def templated(name, **rules):
        table = {"name": "table", "type": "string", "description": "A table.", **rules}
        return tool(name, "DELETE FROM {{.table}}", templateParameters=[table])

    rendered = render(
        database(**fields),
        custom("Tool", "free", type="postgres-execute-sql", source="db", description="Runs SQL."),
        templated("pasted", allowedValues=[".*"]),
        templated("listed", allowedValues=["carts"]),
        tool("fixed", "DELETE FROM carts"),
    )

    tools = rendered.checked.tools
    assert (len(tools), {name for name in tools if tools[name].target.read_only}) == (4, read_only)


def test_a_template_that_must_be_escaped_has_a_field_that_an_old_pod_refuses_and_still_writes():
    def templated(name, **rules):
        table = {"name": "table", "type": "string", "description": "A table.", **rules}
        return tool(name, "DELETE FROM {{.table}}", templateParameters=[table])

    rendered = render(database(), templated("open"), templated("listed", allowedValues=["carts"]))

    assert [id for id, body in bodies(rendered).items() if "readOnlySql" in body] == ["Tool/open"]
    assert not rendered.checked.tools["open"].target.read_only


def test_a_delegated_tool_that_runs_a_callers_sql_waits_for_its_source_to_say_whether_it_may_write():
    def problem(**fields):
        store = custom("Source", "db", type="mssql", config={"host": "db.test"}, **fields)
        free = custom("Tool", "free", type="mssql-execute-sql", source="db", description="Runs SQL.")
        return render(toolbox(delegatedTypes=["mssql"]), store, free).entries["Tool/free"].problem

    assert "set readOnly: false on Source db" in problem().message
    assert problem(readOnly=False) is None


def test_only_a_deny_rule_that_an_older_pod_would_read_too_loosely_gets_a_field_that_it_does_not_know():
    subjects = [{"groups": ["interns"]}], [{"authenticated": True}], [{"authenticated": False}]
    rules = [{"effect": "deny", "subjects": each} for each in subjects]
    policy = custom("AccessPolicy", "p", rules=[*rules, {**rules[0], "effect": "allow"}])

    rendered = render(policy, custom("AuthService", "id", **OIDC, mcpEnabled=True))

    marked = ["orUnknown" in rule["subjects"][0] for rule in bodies(rendered)["AccessPolicy/p"]["rules"]]
    assert (marked, broken_on_the_server(rendered)) == ([True, False, False, False], set())
