"""A Toolbox's sharedState, as its pods are given it."""

from tests.support.cluster_objects import secret, toolbox
from tests.support.guarded import settings
from tests.support.importing import Imported
from tests.support.rendering import as_objects, bodies, child, credentials, render
from tests.support.server import config_text
from toolbox_operator.workbench.preview import localized

STORE = {"url": "redis://valkey.infra.svc:6379"}
PASSWORD = [{"path": "sharedState.password", "secretKeyRef": {"name": "valkey", "key": "password"}}]


def test_the_password_travels_apart_and_no_policy_stands_between_a_pod_and_the_store():
    rendered = render(
        toolbox(sharedState=STORE, configFrom=PASSWORD), secret("valkey", "toolbox", password="canary")
    )

    assert rendered.problem is None
    assert bodies(rendered)["Toolbox/default"]["sharedState"] == STORE
    assert credentials(rendered, "Toolbox/default")["sharedState.password"] == "canary"
    assert child(rendered, "NetworkPolicy")["spec"]["policyTypes"] == ["Ingress"]


def test_an_authors_secret_cannot_be_the_password():
    rendered = render(toolbox(sharedState=STORE, configFrom=PASSWORD), secret("valkey", password="canary"))

    assert rendered.problem.reason == "MissingSecret"


def test_importing_a_file_moves_the_password_to_a_secret(tmp_path):
    (tmp_path / "tools.yaml").write_text(config_text(settings(sharedState=STORE | {"password": "canary"})))
    imported = Imported(tmp_path / "tools.yaml", "--name", "shop")
    spec = imported.spec("Toolbox/shop")

    assert (spec["sharedState"], spec["configFrom"][0]["path"]) == (STORE, "sharedState.password")
    assert "canary" not in imported.text + imported.warnings


def test_a_toolbox_without_it_renders_none():
    assert "sharedState" not in bodies(render())["Toolbox/default"]


def test_a_preview_needs_neither_the_store_nor_its_password(tmp_path):
    [target] = as_objects([toolbox(sharedState=STORE, configFrom=PASSWORD)])

    assert localized(target, tmp_path).spec == {"configFrom": []}
