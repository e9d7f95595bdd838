"""Argo CD applies the production overlay of the GitOps example, with its Application and health check."""

import shutil

import pytest
import yaml

from tests.support.argocd import EXAMPLE, Repository, argo_cd
from tests.support.cluster import PATIENCE, new_namespace
from tests.support.cluster_objects import login, tool
from tests.support.cluster_traffic import accepts_connections, rows, rpc
from tests.support.guarded import bearer
from tests.support.waiting import eventually

OVERLAY = "examples/gitops/overlays/production"
APPLICATION = "application/support-tools"


class Team:
    """Commits to the repository, and asks Argo CD and the server what came of it."""

    def __init__(self, repository, argo, namespace):
        self.repository, self.argo, self.namespace = repository, argo, namespace
        self.tools = repository.folder / "examples/gitops/base/tools.yaml"
        self.url = f"{namespace.url()}/support"

    def push(self):
        self.revision = self.repository.commit()
        # As a webhook would. Left alone, Argo CD looks every few minutes.
        self.argo.kubectl("annotate", APPLICATION, "argocd.argoproj.io/refresh=normal", "--overwrite")

    def wait_synced(self, health):
        """Returns the Application's status, once the last commit is applied and has this health."""

        def settled():
            status = self.argo.get(APPLICATION).get("status", {})
            sync, operation = status.get("sync", {}), status.get("operationState", {})
            applied = operation.get("syncResult", {}).get("revision"), operation.get("phase")
            assert applied == (self.revision, "Succeeded"), status
            assert (sync["revision"], sync["status"]) == (self.revision, "Synced"), status
            assert status["health"]["status"] == health, status
            return status

        return eventually(settled, PATIENCE, interval=0.3)

    def token(self):
        audience = f"--audience=toolbox-default.{self.namespace.name}.svc"
        return bearer(self.namespace.kubectl("create", "token", "agent", audience).strip())

    def served(self):
        return {each["name"] for each in rpc(self.url, "tools/list", None, self.token())["tools"]}


def example_for(namespace, database, folder):
    """A copy of the example that names this namespace and this database."""
    copy = shutil.copytree(EXAMPLE, folder / "examples/gitops")
    edits = {
        "base/source.yaml": [("database: bookings", f"database: {database.name}\n  port: {database.port}")],
        "overlays/production/access.yaml": [("support/agent", f"{namespace.name}/agent")],
        "overlays/production/kustomization.yaml": [
            ("namespace: support", f"namespace: {namespace.name}"),
            ("bookings-replica.databases.svc", database.host),
        ],
    }
    for name, pairs in edits.items():
        for old, new in pairs:
            (copy / name).write_text((copy / name).read_text().replace(old, new))
    return Repository(folder)


@pytest.fixture
def team(database, tmp_path):
    database.sql((EXAMPLE / "migrations/001-bookings.sql").read_text())
    database.sql("INSERT INTO bookings VALUES ('K7', 'Adler', '2031-05-04', 2)")
    *_, application = yaml.safe_load_all((EXAMPLE / "argocd/applications.yaml").read_text())
    assert application["spec"]["source"]["path"] == OVERLAY
    with new_namespace() as namespace:
        repository = example_for(namespace, database, tmp_path / "platform")
        with argo_cd(repository, tmp_path) as argo:
            namespace.kubectl("create", "serviceaccount", "agent")
            team = Team(repository, argo, namespace)
            team.revision = repository.commit()
            application["metadata"]["namespace"] = argo.name
            application["spec"]["source"]["repoURL"] = repository.url
            application["spec"]["destination"]["namespace"] = namespace.name
            argo.apply(application)
            yield team


def test_commits_are_served_judged_and_pruned_and_nothing_of_ours_is_out_of_sync(team, database):
    namespace, original = team.namespace, team.tools.read_text()

    # The Secret is not in Git, and no agent can call a tool without it.
    namespace.wait_unready("source/bookings", saying="bookings-db")
    team.wait_synced("Progressing")
    namespace.apply(login(database, "bookings-db"))
    team.wait_synced("Healthy")
    eventually(lambda: accepts_connections(team.url))
    [booking] = rows(team.url, "find_booking", team.token(), reference="K7")
    assert booking["hotel"] == "Adler"

    def add(statement):
        added = tool("count", statement, source="bookings")
        added["metadata"]["labels"] = {"audience": "support"}
        team.tools.write_text(f"{original}---\n{yaml.safe_dump(added)}")
        team.push()

    add("SELECT count(*) AS n FROM bookings")
    team.wait_synced("Healthy")
    assert rows(team.url, "count", team.token()) == [{"n": 1}]

    for broken in "SELECT count(*) FROM bookings WHERE nights = $1", "SELECT count(*) FROM bokings":
        add(broken)
        team.wait_synced("Degraded")
        assert rows(team.url, "find_booking", team.token(), reference="K7") == [booking]

    team.tools.write_text(original)
    team.push()
    status = team.wait_synced("Healthy")
    assert namespace.get("tool/count") is None
    assert team.served() == {"find_booking"}
    assert {each["status"] for each in status["resources"]} == {"Synced"}
    # One sync for each commit: Argo CD never had to undo anything that the operator wrote.
    assert len(status["history"]) == 5
    assert not status["operationState"]["operation"]["sync"].get("autoHealAttemptsCount")
