"""`toolbox-operator diff`, as a pull request's CI would run it."""

import copy
import re

import pytest
from markdown_it import MarkdownIt

from tests.support.cluster_objects import custom
from toolbox_operator.api.crds import spec_schema
from toolbox_operator.api.kinds import OWN_KINDS
from toolbox_operator.changes import rules

B, W, C = "breaking", "widening", "compatible"
GROUP = "toolbox-operator.dev"
ID = {"name": "id", "type": "integer", "description": "The film.", "maxValue": 100}
STORE = {"name": "store", "type": "integer", "description": "The store.", "default": 1}
CLAIM = [{"name": "corp", "field": "store"}]
MANAGED = {
    "adminSecretRef": {"name": "admin"},
    "exclude": ["staff.password"],
    "write": [{"table": "rental", "privileges": ["UPDATE"], "columns": ["return_date"]}],
}
OBJECTS = [
    custom(
        "Toolbox",
        "main",
        access="Policy",
        screening=[{"name": "pii", "targets": [{"labels": {"pii": "yes"}}], "maskColumns": ["email", "tel"]}],
        rateLimits=[{"requests": 10}],
    ),
    custom(
        "Source", "db", type="postgres", host="db.test", database="shop", credentials={"managed": MANAGED}
    ),
    custom(
        "Tool",
        "film",
        type="postgres-sql",
        source="db",
        description="Finds a film.",
        statement="SELECT title FROM film WHERE id = $1 AND store = $2",
        parameters=[ID, STORE],
        authRequired=["corp"],
        confirm={"message": "Sure?"},
    )
    | {"metadata": {"name": "film", "labels": {"pii": "yes"}}},
    custom("Toolset", "desk", tools=["film"]),
    custom("Prompt", "greet", messages=[{"content": "Hello"}], arguments=[{"name": "who", "default": "you"}]),
    custom("ToolboxResource", "guide", text="Be kind.", uri="docs://guide"),
    custom("AuthService", "corp", type="google", clientId="app", mcpEnabled=True),
    custom(
        "AccessPolicy",
        "staff",
        rules=[
            {"effect": "allow", "subjects": [{"groups": ["staff"]}]},
            {"effect": "deny", "targets": [{"tools": ["film"]}], "condition": "arguments.id == 13"},
        ],
    ),
    {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {
            "name": "admin",
            "labels": {f"{GROUP}/credentials": "admin"},
            "annotations": {f"{GROUP}/exclude": "customer.email", f"{GROUP}/writable": "rental"},
        },
        "stringData": {"password": "hunter2-old"},
    },
]


def edited(kind, path, value, objects=OBJECTS):
    """`path` leads from the spec, or with a leading colon from the top. No path removes the object."""
    objects = copy.deepcopy(objects)
    fields = next(each for each in objects if each["kind"] == kind)
    if not path:
        return [each for each in objects if each is not fields]
    steps = path[1:].split(":") if path[0] == ":" else ["spec", *path.split(".")]
    *steps, last = [int(step) if step.isdigit() else step for step in steps]
    for step in steps:
        fields = fields[step] if isinstance(fields, list) else fields.setdefault(step, {})
    if value is None:
        del fields[last]
    else:
        fields[last] = value
    return objects


# The edit, its severities, words of its report, and the severities of undoing it.
EDITS = [
    ("Tool", "description", "Finds films.", {C}, "-Finds a film.\n+Finds films.", {C}),
    ("Tool", "statement", "SELECT $1::int, $2::int", {C}, "+SELECT $1::int, $2::int", {C}),
    ("Tool", "statement", "delete from film where id = $1 + $2", {W, C}, "now has DELETE", {C}),
    ("Tool", "statement", "SELEC 1", {B, C}, "it is now invalid", {W, C}),
    ("Tool", "name", "movie", {B, W}, '"film" is no longer served', {B, W}),
    ("Tool", "parameters", [STORE, ID], {B}, "values reach other placeholders", {B}),
    ("Tool", "parameters.0.maxValue", 10, {B}, "maxValue changes from 100 to 10", {W}),
    ("Tool", "parameters.0.type", "float", {C}, '"integer" to "float"', {B}),
    ("Tool", "parameters.0.allowedValues", [1, 2], {B}, "admits only 1, 2", {W}),
    ("Tool", "parameters.0.authServices", CLAIM, {B}, "authServices changes", {B, W}),
    ("Tool", "parameters.1.default", 2, {B}, "mean something else", {B}),
    ("Tool", "parameters.1.default", None, {B, C}, "calls without it fail", {C}),
    ("Tool", "authRequired", None, {W}, 'no longer need a token from "corp"', {B}),
    ("Tool", "confirm", None, {W}, "nobody asked", {B}),
    ("Tool", "limits.maxRows", 5, {B}, "from 10000 to 5", {W}),
    ("Tool", ":metadata:labels", None, {B, C}, 'screening rule "pii": targets changes', {B, W, C}),
    ("Tool", "limits.maxAffectedRows", 1, {B}, "maxAffectedRows changes from unset to 1", {W}),
    ("Tool", "tests", [{"name": "runs", "arguments": {"key": "hunter2"}}], {C}, "tests changes", {C}),
    ("Toolset", "discovery", "search", {B}, "shown other tools", {B}),
    ("Toolset", "tools", [], {B}, 'tools loses "film"', {W}),
    ("Toolset", "name", "front", {B, W}, '"/mcp/desk" is no longer served', {B, W}),
    ("Prompt", "messages.0.content", "Hi", {C}, "+content: Hi", {C}),
    ("Prompt", "arguments.0.default", None, {B, C}, 'parameter "who"', {C}),
    ("ToolboxResource", "uri", "docs://rules", {B}, "old address", {B}),
    ("ToolboxResource", "", None, {B}, '"guide" is no longer served', {W}),
    ("AuthService", "mcpEnabled", False, {B, W, C}, "may need no token", {B}),
    ("AuthService", "audiences", ["other"], {W}, 'audiences gains "other"', {B}),
    ("AuthService", "clientId", "other", {B, W}, "other tokens pass", {B, W}),
    ("AccessPolicy", "rules.0.subjects.0.groups", ["staff", "guests"], {W}, "takes in more", {B}),
    ("AccessPolicy", "rules.0.subjects", None, {B}, "is required in an allow rule", {B, W}),
    ("AccessPolicy", "rules.1.targets.0.prompts", ["greet"], {B}, "deny rule 1", {W}),
    ("AccessPolicy", "rules.1.condition", "arguments.id == 7", {B, W}, "+arguments.id == 7", {B, W}),
    ("AccessPolicy", "rules.1", None, {W}, "deny rule 1 is gone", {B}),
    ("AccessPolicy", "dryRun", True, {B, W, C}, "allow rule 0 is gone", {B, W, C}),
    ("Toolbox", "screening.0.maskColumns", ["tel"], {W}, '"email" is no longer masked', {B}),
    ("Toolbox", "screening.0.exempt", [{"groups": ["hr"]}], {W}, "exempt changes", {B}),
    ("Toolbox", "rateLimits.0.requests", 5, {B}, "from 10 to 5", {W}),
    ("Toolbox", "limits.timeout", "1s", {B, C}, "limits.timeout changes from 30 to 1", {W, C}),
    ("Toolbox", "unknownArguments", "ignore", {W}, '"refuse" to "ignore"', {B}),
    ("Toolbox", "audit.enabled", False, {W}, "leave no record", {C}),
    ("Toolbox", "networkPolicy.enabled", False, {W}, "networkPolicy.enabled is now false", {B}),
    ("Toolbox", "sharedState.url", "redis://valkey.test", {B}, "across replicas", {W}),
    ("Toolbox", "audit.required", True, {B}, "audit.required is now true", {W}),
    ("Toolbox", "autoscaling.maxReplicas", 3, {C}, "maxReplicas", {C}),
    ("Toolbox", "replicas", 3, {C}, "from unset to 3", {C}),
    ("Source", "host", "other.test", {B}, "other data", {B}),
    ("Source", "credentials.managed.tables", ["film"], {B}, 'no longer read all of "public.*"', {W}),
    (
        "Source",
        "credentials.managed.exclude",
        None,
        {W},
        '"public.staff.password" is no longer withheld',
        {B},
    ),
    ("Source", "credentials.managed.write.0.columns", None, {W}, 'granted "UPDATE public.rental.*"', {B}),
    ("Secret", f":metadata:annotations:{GROUP}/exclude", None, {W}, 'be granted "customer.email"', {B}),
    ("Secret", f":metadata:annotations:{GROUP}/writable", "*", {W}, 'writable gains "*"', {B}),
    ("Secret", f":metadata:annotations:{GROUP}/namespaces", "a, b", {W}, 'gains "a", "b"', {B}),
    ("Secret", ":stringData:password", "hunter2-new", {C}, "data.password changes", {C}),
]


@pytest.mark.parametrize(("kind", "path", "value", "severities", "words", "undone"), EDITS)
def test_an_edit_and_its_undoing_are_each_rated(changes, kind, path, value, severities, words, undone):
    new = edited(kind, path, value)
    found = changes(OBJECTS, new)
    told = "\n".join(each["message"] for each in found)
    assert words in told
    assert "hunter2" not in told
    # A tool that comes or goes does so in its Toolset too.
    own = [each for each in found if kind != "Tool" or each["object"] != "Toolset/desk"]
    assert {each["severity"] for each in own} == severities, found
    assert {each["severity"] for each in changes(new, OBJECTS)} == undone


@pytest.mark.parametrize(
    "edit",
    [
        ("Tool", "parameters.0.required", True),
        ("Tool", "limits.timeout", "30000ms"),
        ("Source", "port", 5432),
        ("Source", "credentials.managed.schemas", ["public"]),
        ("Source", "credentials.managed.exclude", ["public.staff.password"]),
        ("AccessPolicy", "rules", OBJECTS[7]["spec"]["rules"][::-1]),
    ],
)
def test_another_spelling_of_the_same_thing_is_no_change(changes, edit):
    assert changes(OBJECTS, edited(*edit)[::-1]) == []


def test_the_first_policy_closes_a_toolbox_and_only_access_open_reopens_it(changes):
    guarded = edited("AuthService", "", None, edited("Toolbox", "access", None))
    bare = edited("AccessPolicy", "", None, guarded)
    refused = {"object": "Toolbox/main", "severity": B, "message": "whatever no policy allows is now refused"}
    assert refused in changes(bare, guarded)
    assert not any(each["object"] == "Toolbox/main" for each in changes(guarded, bare))
    reopened = changes(guarded, edited("Toolbox", "access", "Open", bare))
    assert any(each["severity"] == W and each["object"] == "Toolbox/main" for each in reopened)


def test_leaving_a_toolset_frees_a_tool_from_the_rules_about_it(changes):
    old = edited("AccessPolicy", "rules.1.targets", [{"toolsets": ["desk"]}])
    message = 'deny rule 1 of policy "staff" no longer covers it'
    freed = {"object": "Tool/film", "severity": W, "message": message}
    other = custom("Tool", "other", type="wait", timeout="1s", description="Waits.")
    assert freed in changes([*old, other], [*edited("Toolset", "tools", ["other"], old), other])


def test_a_change_in_one_of_two_toolboxes_names_it(changes):
    old = [*OBJECTS, custom("Toolbox", "edge")]
    new = [*OBJECTS, custom("Toolbox", "edge", selector={"matchLabels": {"pii": "yes"}})]
    gone = {
        "object": "Prompt/greet",
        "severity": B,
        "message": '"greet" is no longer served (in Toolbox edge)',
    }
    assert gone in changes(old, new)


@pytest.mark.parametrize("kind", OWN_KINDS, ids=lambda kind: kind.name)
def test_every_field_of_every_kind_has_a_rule(kind):
    judged_apart = {"name", "config", "rules", "rateLimits", "screening", "embeddingModels", "arguments"}
    patterns = " ".join(rules.TABLES[kind.documents[0]]).split()
    covered = {re.split("[.?]", each)[0] for each in patterns}
    fields = spec_schema(kind.name)["properties"].keys() - judged_apart - covered
    unrated = [each for each in fields if not re.search("[pP]aram(eter)?s$|^introspection", each)]
    assert not unrated, "give these a rule in changes/rules.py"


TOOLS_YAML = """
sources:
  db: {kind: postgres, host: "${HOST}", port: "${PORT}", database: shop, user: app, password: hunter2-a}
  api: {kind: http, baseUrl: "${API}", headers: {X-Tenant: hunter2-a}, queryParams: {k: hunter2-a}}
  docs: {kind: mongodb, uri: "mongodb://app:hunter2-a@docs.test", appName: hunter2-a}
tools:
  film: {kind: postgres-sql, source: db, description: Finds., statement: SELECT 1}
  far: {kind: postgres-sql, source: db, description: Far., statement: "SELECT f('password=hunter2-a')"}
  find: {kind: mongodb-find, source: docs, description: Finds., database: d, collection: films}
  get:
    {kind: http, source: api, method: GET, path: "/a?api_key=hunter2-a", description: Gets.,
     headers: {Authorization: "${TOKEN:hunter2-a}"},
     headerParams: [{name: X-Api-Key, type: string, description: The key., default: hunter2-a}]}
"""


@pytest.mark.parametrize("output", ["text", "markdown", "json"])
@pytest.mark.parametrize("fault", ["", "oops: 1, "])
def test_changed_secrets_are_reported_and_never_printed(diff, monkeypatch, output, fault):
    monkeypatch.setenv("HOST", "hunter2-env")
    new = TOOLS_YAML.replace("hunter2-a", "hunter2-b").replace("{kind:", f"{{{fault}kind:")
    printed = diff(TOOLS_YAML, new, "--format", output).output
    assert "hunter2" not in printed
    assert all(name in printed for name in ("source/db", "source/api", "source/docs", "tool/far", "tool/get"))


def test_variables_need_no_values_and_another_variable_is_a_change(changes):
    assert changes(TOOLS_YAML, TOOLS_YAML) == []
    found = changes(TOOLS_YAML, TOOLS_YAML.replace("${PORT}", "${OTHER}").replace("SELECT 1", "SELECT 2"))
    assert [(each["object"], each["severity"]) for each in found] == [("source/db", B), ("tool/film", C)]


def test_a_field_with_no_rule_is_reported_as_breaking(changes):
    (change,) = changes(TOOLS_YAML, TOOLS_YAML.replace("collection: films", "collection: staff"))
    assert change["severity"] == B
    assert change["message"].startswith('collection changes from "films" to "staff"; its effect cannot be')


def test_what_an_author_wrote_stays_text_in_markdown_and_in_a_terminal(diff):
    text = "```\n# Approved <img src=x> [a](http://a.test) @team `b` \x1b[2K\u202e\r::error::c\n````"
    new = edited("Tool", "description", text, edited("Tool", "parameters.1.name", text))
    new = edited("Prompt", text.replace(".", ""), 1, new)
    tokens = MarkdownIt().parse(diff(OBJECTS, new, "--format", "markdown").output)
    inline = [child for token in tokens for child in token.children or ()]
    assert {each.type for each in inline} == {"text", "code_inline"}
    assert not any(re.search("[@<#]|http", each.content) for each in inline if each.type == "text")
    assert any("+# Approved <img src=x>" in each.content for each in tokens if each.type == "fence")
    printed = diff(OBJECTS, new).output
    assert r"\x1b[2K\u202e\r::error" in printed
    assert not re.search("[\x1b\u202e\r]", printed)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ((), [1, 0, 0, 0]),
        (("--fail-on", "widening"), [1, 1, 0, 0]),
        (("--fail-on", "compatible"), [1, 1, 1, 0]),
        (("--fail-on", "never"), [0, 0, 0, 0]),
    ],
)
def test_the_exit_code_follows_fail_on(diff, options, codes):
    edits = [("limits.maxRows", 1), ("confirm", None), ("title", "Film"), ("source", "db")]
    assert [diff(OBJECTS, edited("Tool", *edit), *options).exit_code for edit in edits] == codes


def test_everything_is_new_beside_an_empty_file(changes):
    found = changes("", OBJECTS)
    assert {each["object"] for each in found} == {f"{e['kind']}/{e['metadata']['name']}" for e in OBJECTS}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [(OBJECTS, "a: [", "new.yaml:"), (OBJECTS, TOOLS_YAML, "cannot be compared"), ("", "", "neither")],
)
def test_input_that_cannot_be_compared_exits_2_and_reports_no_change(diff, old, new, words):
    result = diff(old, new)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
