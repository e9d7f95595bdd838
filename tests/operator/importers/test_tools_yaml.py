import json

import pytest

from tests.support.definitions import MEMORY, parameter, sqlite_tool
from tests.support.http_api import api_tool
from tests.support.importing import AWKWARD, Imported, public_files, variables_of
from tests.support.server import config_text, run_command

API = {"kind": "source", "name": "api", "type": "http", "baseUrl": "https://api.test"}
PG = {"kind": "source", "name": "db", "type": "postgres", "host": "db.test", "database": "d", "user": "u"}


@pytest.fixture(scope="module")
def awkward():
    return Imported(AWKWARD, "--name", "shop", "-n", "team", env=variables_of(AWKWARD))


def imported(folder, documents, *flags, **settings):
    (folder / "tools.yaml").write_text(config_text(documents))
    return Imported(folder / "tools.yaml", *flags, **settings)


def test_the_manifests_serve_the_same_catalog_as_the_file(serve, postgres, tmp_path):
    env = {"PG_PORT": str(postgres.port), "PG_PASSWORD": postgres.password, "API_TOKEN": "t"}
    # The API and the provider are made up, and nothing may try to reach them.
    text = AWKWARD.read_text().replace("https://api.example.com", "http://127.0.0.1:1")
    original = serve(text.replace("https://sso.example.com", "http://127.0.0.1:1"), env=env)
    moved = Imported(original.config, "--secrets", "include", env=env).preview(serve, tmp_path)
    for path in ("/mcp", "/mcp/All_Of_It"):
        for method in ("tools/list", "prompts/list", "resources/list"):
            assert moved.rpc(method, None, path)["result"] == original.rpc(method, None, path)["result"]
    assert len(moved.tools()) == 4
    assert moved.call("a_b") == original.call("a_b")
    assert moved.rows("a_b") + moved.rows("a-b") == [{"tool": "a_b", "y": 7}, {"tool": "a-b"}]


def test_colliding_names_are_settled_and_references_follow(awkward):
    served = {name: awkward.spec(f"Tool/{name}").get("name") for name in ("a-b", "a-b-2", "a-b-3")}
    assert served == {"a-b": None, "a-b-2": "a_b", "a-b-3": "A.B"}
    assert awkward.spec("Toolset/all-of-it")["tools"] == ["a-b-2", "a-b", "a-b-3"]
    assert awkward.spec("Tool/a-b-2")["source"] == "my-db"
    assert awkward.spec("Tool/a-b-3")["authRequired"] == ["corp-sso"]


def test_the_catalog_gets_a_toolbox_of_its_own(awkward):
    toolbox = awkward.spec("Toolbox/shop")
    assert toolbox["resultFormat"] == "blocks"
    for each in awkward.objects.values():
        assert each["metadata"]["labels"] == toolbox["selector"]["matchLabels"]
        assert each["metadata"]["namespace"] == "team"


def test_no_credential_is_printed_unless_asked(awkward):
    assert "canary" not in awkward.text + awkward.warnings
    only = Imported(AWKWARD, "--name", "shop", "--secrets", "only", env=variables_of(AWKWARD))
    [secret] = only.objects.values()
    wanted = {
        each["secretKeyRef"]["key"]
        for manifest in awkward.objects.values()
        for each in manifest["spec"].get("configFrom", ())
    }
    assert wanted == secret["stringData"].keys()
    assert secret["stringData"]["api-for-who-am-i.headers.Authorization"] == "Bearer canary"


def test_a_password_inside_a_delegated_sources_address_moves_too(tmp_path):
    mongo = {"kind": "source", "name": "m", "type": "mongodb", "uri": "mongodb://app:canary@mongo/x"}
    result = imported(tmp_path, [mongo])
    assert "canary" not in result.text + result.warnings
    assert result.spec("Toolbox/tools")["delegatedTypes"] == ["mongodb"]


def test_certificates_keys_in_addresses_and_telemetry_are_carried_over_through_secrets(tmp_path):
    addresses = ["?appid=canary", "?k=canary", "bot1234:canaryAAHdqTcvCH1v/", "key/canarybird/"]
    otlp = {"endpoint": "https://otel.test", "headers": {"X-Key": "canary"}, "ca": "canary"}
    documents = [
        PG | {"tls": {"ca": "canary-ca", "cert": "canary-cert", "key": "canary-key"}},
        {"kind": "source", "name": "sf", "type": "snowflake", "passphrase": "canary"},
        *(API | {"name": f"a{at}", "baseUrl": f"https://api.test/{end}"} for at, end in enumerate(addresses)),
        API | {"baseUrl": "https://api.test/v1beta1/", "queryParams": {"format": "json"}},
        {"kind": "settings", "telemetry": {"otlp": otlp}},
    ]
    result = imported(tmp_path, documents)
    assert "canary" not in result.text + result.warnings
    assert "configFrom" not in result.spec("Source/api")
    secrets = imported(tmp_path, documents, "--secrets=only").objects
    values = secrets["Secret/tools-credentials"]["stringData"]
    restored = {
        each["path"]: values[each["secretKeyRef"]["key"]] for each in result.spec("Source/db")["configFrom"]
    }
    assert restored == {"tls.ca": "canary-ca", "tls.cert": "canary-cert", "tls.key": "canary-key"}
    headers = result.spec("Toolbox/tools")["telemetry"]["otlp"]["headersSecretRef"]["name"]
    assert secrets[f"Secret/{headers}"]["stringData"] == otlp["headers"]


def test_a_variable_in_a_statement_takes_the_value_that_the_server_would_give_it(tmp_path):
    documents = [MEMORY, sqlite_tool("t", "SELECT '${TENANT:all}'")]
    assert imported(tmp_path, documents).spec("Tool/t")["statement"] == "SELECT 'all'"
    filled = imported(tmp_path, documents, "--secrets=include", env={"TENANT": "acme"})
    assert filled.spec("Tool/t")["statement"] == "SELECT 'acme'"


def test_text_that_kubectl_would_read_as_a_boolean_or_number_is_quoted(awkward):
    assert "name: 'y'" in awkward.text
    assert "description: '2024'" in awkward.text


def test_each_difference_that_applies_is_named_and_no_other(awkward, tmp_path):
    assert "source/My DB: host is a loopback address" in awkward.warnings
    assert "allowedValues" not in awkward.warnings
    tool = sqlite_tool("t", "SELECT ?", parameters=[parameter("p", allowedValues=["a"])])
    warnings = imported(tmp_path, [MEMORY | {"database": "my.db"}, tool]).warnings
    assert "database is a local file" in warnings
    assert "allowedValues must match the whole value" in warnings


def deny(**target):
    return {"kind": "accessPolicy", "name": "No", "rules": [{"effect": "deny", "targets": [target]}]}


def test_a_policy_follows_its_source_and_keeps_to_its_toolbox(tmp_path):
    spec = imported(tmp_path, [MEMORY | {"name": "My_DB"}, deny(sources=["My_DB"])]).spec("AccessPolicy/no")
    assert spec == {
        "rules": [{"effect": "deny", "targets": [{"sources": ["my-db"]}]}],
        "toolboxes": ["tools"],
    }


ALLOW_ONE = {
    "kind": "accessPolicy",
    "name": "yes",
    "rules": [
        {"effect": "allow", "subjects": [{"authenticated": False}], "targets": [{"tools": ["any_sql"]}]}
    ],
}


@pytest.mark.parametrize(
    "rules",
    [[deny(tools=["other_one"])], [ALLOW_ONE, {"kind": "settings", "access": "Policy"}]],
    ids=["open", "closed"],
)
def test_the_manifests_admit_the_same_callers_and_writes_as_the_file(serve, tmp_path, rules):
    any_sql = {
        "kind": "tool",
        "name": "any_sql",
        "type": "sqlite-execute-sql",
        "source": "db",
        "description": "SQL.",
    }
    original = serve([MEMORY, any_sql, sqlite_tool("other_one"), *rules])
    moved = Imported(original.config).preview(serve, tmp_path)
    for server in original, moved:
        assert list(server.tools()) == ["any_sql"]
        assert server.rows("any_sql", sql="CREATE TABLE t AS SELECT 1 AS n; SELECT n FROM t") == [{"n": 1}]


BY_CONDITION = deny() | {
    "rules": [{"effect": "deny", "targets": [{"tools": ["*"]}], "condition": 'target.source == "My_DB"'}]
}


@pytest.mark.parametrize(
    ("documents", "flags", "words"),
    [
        ([deny(tools=["${ADMIN_TOOL}"])], [], "${ADMIN_TOOL} cannot come from a Secret"),
        ([MEMORY | {"database": "${NOT_SET}"}], ["--secrets=only"], "the variable NOT_SET is not set"),
        ([sqlite_tool("a"), sqlite_tool("a", "SELECT 2")], [], "is also defined at"),
        ([{"kind": "toolset", "name": "s", "tools": "a"}], [], "tools must be a list"),
        ([MEMORY | {"labels": "team"}], [], "labels must be written out as a map"),
        ([MEMORY, sqlite_tool("t", "DELETE FROM t WHERE a = '${TENANT}'")], [], "and has no value"),
        ([MEMORY, sqlite_tool("t", "SELECT '${TENANT}'")], ["--secrets=include"], "and has no value"),
        ([MEMORY, sqlite_tool("t", "SELECT '${PATH:none}'")], [], "its value may be secret"),
        ([API, api_tool("t", "find?api_key=canary-123")], [], "path holds a credential"),
        ([API, api_tool("t", "services/T01/B02/canary9f8a7b6c5d4e3f2a1b")], [], "path holds a credential"),
        ([API, api_tool("t", "", "POST", requestBody='{"access_key": "canary-123"}')], [], "a credential"),
        ([API, api_tool("t", "", "POST", requestBody='{"token": "canary-123"}')], [], "holds a credential"),
        ([PG | {"queryParams": {"sslrootcert": "ca.pem"}}], [], "in tls.ca"),
        ([MEMORY | {"name": "My_DB"}, BY_CONDITION], [], "My_DB gets another name"),
        ([MEMORY, sqlite_tool("any_sql"), ALLOW_ONE], [], "access: Policy"),
        ([deny(tols=["a"])], [], "tols"),
        ([{"kind": "group", "name": "", "description": "All."}], [], "name the group"),
        ("# Nothing yet.", [], "define nothing"),
        ("tools:\n\ta: 1", [], "tools.yaml:2: is indented with a tab"),
    ],
)
def test_what_cannot_be_imported_whole_prints_nothing_and_says_why(tmp_path, documents, flags, words):
    (tmp_path / "tools.yaml").write_text(config_text(documents))
    done = run_command("toolbox-operator", "import", tmp_path / "tools.yaml", *flags)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
    assert "canary" not in done.stderr


def test_a_file_whose_sections_are_all_empty_gives_a_toolbox(tmp_path):
    result = imported(tmp_path, "sources:\ntools:\n  # None yet.\n")
    assert list(result.objects) == ["Toolbox/tools"]
    assert "every section is empty" in result.warnings


@pytest.mark.parametrize("path", [AWKWARD, *public_files()], ids=lambda path: path.name)
def test_a_real_file_validates_unless_it_writes_a_bound_parameter_into_its_sql(path):
    done = run_command("toolbox-mcp", "validate", "--config", path, "--format=json", env=variables_of(path))
    errors = [each["message"] for each in json.loads(done.stdout)["problems"] if each["severity"] == "error"]
    misuses = [each for each in errors if "move it to templateParameters" in each]
    assert (done.returncode, len(misuses)) == ((1, 2) if path.name == "19.yaml" else (0, 0)), errors


def test_what_a_file_leaves_open_is_written_out_since_objects_would_close_it(tmp_path):
    free = {
        "kind": "tool",
        "name": "ask",
        "type": "sqlite-execute-sql",
        "source": "db",
        "description": "SQL.",
    }
    google = {"kind": "authService", "name": "google", "type": "google", "clientId": "app"}
    moved = imported(tmp_path, [MEMORY, free, google], "--name", "shop")
    assert (moved.spec("Source/db")["readOnly"], moved.spec("Toolbox/shop")["access"]) == (False, "Open")
