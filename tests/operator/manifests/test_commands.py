"""`toolbox-operator validate` and `render`, as a pull request's CI would run them."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.support.catalogs import catalog_of, messages
from tests.support.definitions import MEMORY, sqlite_tool
from tests.support.guarded import policy, settings
from toolbox_operator.cli import main

GOLDEN = Path(__file__).parents[1] / "golden"
HEAD = "apiVersion: toolbox-operator.dev/v1alpha1\n"
SOURCE = f"""{HEAD}kind: Source
metadata: {{name: db}}
spec:
  type: postgres
  database: hotels
  credentials: {{secretRef: {{name: sealed}}}}
  configFrom:
    - {{path: host, secretKeyRef: {{name: sealed, key: host}}}}
    - {{path: port, secretKeyRef: {{name: sealed, key: port}}}}
  tls: {{caSecretRef: {{name: sealed}}}}
"""
TOOL = f"""{HEAD}kind: Tool
metadata:
  name: find
spec:
  type: postgres-sql
  source: db
  description: Find.
  statement: SELECT 1
"""


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin, catch_exceptions=False)


def problems(text):
    result = run("validate", "-f", "-", "--format", "json", stdin=text)
    found = json.loads(result.stdout)["problems"]
    assert result.exit_code == any(each["severity"] == "error" for each in found)
    return found


def test_a_folder_is_read_with_its_subfolders_and_absent_secrets_are_assumed(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "source.yaml").write_text(SOURCE)
    (tmp_path / "tools/find.yml").write_text(TOOL)
    (tmp_path / "kustomization.yaml").write_text("resources: [source.yaml]")
    (tmp_path / "other.yaml").write_text("apiVersion: example.com/v1\nkind: Source\nmetadata: {name: db}")

    result = run("validate", "-f", tmp_path)

    assert (result.exit_code, result.stdout) == (0, "objects: 2, errors: 0, warnings: 0\n")


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("SELECT 1", "SELEC 1", 9, "syntax error"),
        ("SELECT 1", "SELECT $1", 9, "$1"),
        ("source: db", "source: bd", 7, 'source "bd" does not exist'),
        ("description:", "descripton:", 8, 'did you mean "description"'),
        ("Find.", "12", 8, "put it in quotes"),
        ("name: find", "name: find_all", 4, "spec.name"),
        ("kind: Tool", "kind: Tools", 2, 'did you mean "Tool"'),
        ("v1alpha1", "v1", 1, "apiVersion must be"),
        ("  statement", "statement", 9, "indented under spec"),
        ("  statement: SELECT 1\n", "", 5, "needs a source and a statement"),
        ("  name: find", "  title: find", 1, "malformed"),
        ("  source: db", "\tsource: db", 7, "tab"),
    ],
)
def test_a_mistake_is_reported_with_its_line(old, new, line, words):
    (problem,) = problems(f"{TOOL.replace(old, new)}---\n{SOURCE}")

    assert words in problem["message"]
    assert (problem["file"], problem["line"]) == ("<stdin>", line)


def test_every_problem_is_reported_at_once_and_a_sources_only_once():
    clash = TOOL.replace("name: find", "name: again").replace("spec:\n", "spec:\n  name: find\n")
    policy = HEAD + "kind: AccessPolicy\nmetadata: {name: p}\nspec: {rules: [{effect: deny, condition: +}]}\n"
    unlabelled = "apiVersion: v1\nkind: Secret\nmetadata: {name: sealed}\n"

    found = problems("---\n".join([SOURCE, TOOL, clash, policy, unlabelled, TOOL]))

    assert sorted(each["object"] for each in found) == [
        "AccessPolicy/p",
        "Source/db",
        "Tool/again",
        "Tool/find",
    ]
    assert sum("is also defined at <stdin>" in each["message"] for each in found) == 1


def test_a_reference_does_not_cross_namespaces():
    elsewhere = TOOL.replace("name: find", "name: find\n  namespace: other")

    (problem,) = problems(f"{SOURCE}---\n{elsewhere}")

    assert "does not exist" in problem["message"]


def test_a_service_account_auth_service_needs_no_cluster_to_be_checked():
    [problem] = problems(f"{HEAD}kind: AuthService\nmetadata: {{name: pods}}\nspec: {{type: kubernetes}}")
    assert (problem["severity"], "add an AccessPolicy" in problem["message"]) == ("warning", True)


@pytest.mark.parametrize("text", ["", "kind: tool\nname: a", "- a list"])
def test_input_with_none_of_our_objects_does_not_pass_as_valid(text):
    (problem,) = problems(text)

    assert "holds no object" in problem["message"]


def test_a_missing_file_is_an_error(tmp_path):
    result = run("validate", "-f", tmp_path / "absent.yaml")

    assert (result.exit_code, "absent.yaml: cannot be read" in result.stdout) == (1, True)


def test_render_prints_the_default_toolbox_and_its_children():
    result = run(
        "render", "-f", "-", "-n", "travel", "--server-image", "mine:1", stdin=f"{SOURCE}---\n{TOOL}"
    )

    printed = {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}
    assert set(printed) == {"Toolbox", "NetworkPolicy", "Service", "Secret", "ConfigMap", "Deployment"}
    assert {each["metadata"]["namespace"] for each in printed.values()} == {"travel"}
    assert printed["Deployment"]["spec"]["template"]["spec"]["containers"][0]["image"] == "mine:1"


def test_what_render_prints_does_not_depend_on_a_secrets_value():
    text = (GOLDEN / "minimal.in.yaml").read_text()

    first, second = (
        run("render", "-f", "-", stdin=each) for each in (text, text.replace("not-a-real", "other"))
    )

    assert first.exit_code == 0
    assert first.stdout == second.stdout


def test_run_refuses_faulty_toolbox_defaults_before_it_connects():
    result = run("run", "--server-image=i", "--operator-namespace=n", '--toolbox-defaults={"replica": 2}')

    assert (result.exit_code, 'did you mean "replicas"' in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("version", "kind", "words"),
    [
        ("v1", "SECRET", 'unknown kind "SECRET"; did you mean "Secret"?'),
        ("v1", "Configmap", 'did you mean "ConfigMap"?'),
        ("v1", "Secrets", 'did you mean "Secret"?'),
        ("v1", "\uff33\uff45\uff43\uff52\uff45\uff54", 'did you mean "Secret"?'),
        ("v1", "list", 'did you mean "List"?'),
        ("v1", "Tool", "apiVersion must be toolbox-operator.dev/v1alpha1"),
        ("V1", "Secret", "apiVersion must be v1"),
        ("core/v1", "ConfigMap", "apiVersion must be v1"),
        ("", "Secret", "apiVersion must be v1"),
    ],
)
def test_a_misspelt_core_kind_or_version_is_an_error(version, kind, words):
    [problem] = problems(f"{SOURCE}---\napiVersion: '{version}'\nkind: {kind}\nmetadata: {{name: x}}")
    assert problem["severity"] == "error"
    assert words in problem["message"]


def test_the_other_core_kinds_are_passed_over():
    kinds = (
        "Service ServiceAccount Pod Namespace ResourceQuota LimitRange PersistentVolumeClaim Endpoints Config"
    )
    others = "".join(f"---\napiVersion: v1\nkind: {kind}\nmetadata: {{name: x}}\n" for kind in kinds.split())
    assert problems(SOURCE + others) == []


@pytest.mark.parametrize(
    ("selecting", "severity"),
    [
        ("kind: Toolset\nmetadata: {name: x}\nspec: {selector: {matchLabels: {team: TEAM}}}", "warning"),
        (
            "kind: Toolbox\nmetadata: {name: x}\n"
            "spec: {rateLimits: [{requests: 1, targets: [{labels: {team: TEAM}}]}]}",
            "error",
        ),
    ],
)
def test_a_selector_that_matches_nothing_is_reported(selecting, severity):
    text = f"{SOURCE}---\n{TOOL}---\n{HEAD}{selecting}".replace(
        "name: find", "name: find\n  labels: {team: a}"
    )
    assert problems(text.replace("TEAM", "a")) == []
    [problem] = problems(text.replace("TEAM", "b"))
    assert (problem["severity"], "labels" in problem["message"]) == (severity, True)


@pytest.mark.parametrize(
    "rule", ["{effect: allow}", "{effect: deny, targets: [{tools: [fnid]}]}"], ids=["no subjects", "typo"]
)
def test_a_refused_rule_gets_the_same_message_as_an_object_and_in_a_file(rule):
    rules = f"[{rule}, {{effect: allow, subjects: [{{authenticated: false}}]}}]"
    text = (
        f"{SOURCE}---\n{TOOL}---\n{HEAD}kind: AccessPolicy\nmetadata: {{name: p}}\nspec: {{rules: {rules}}}"
    )
    in_file = policy("p", *yaml.safe_load(rules))
    [message] = messages(catalog_of(MEMORY, sqlite_tool("find"), settings(access="Policy"), in_file))
    [problem] = problems(text)
    assert (problem["severity"], problem["message"].startswith(message)) == ("error", True)
