"""A prebuilt tool is offered only while its database has what it needs."""

import re
from base64 import b64decode

import msgspec
import pytest

from tests.support.cluster_objects import custom, secret, toolbox
from tests.support.mysql import running_mysql
from tests.support.postgres import Postgres
from tests.support.rendering import child, render_all
from tests.support.server import run_command
from tests.support.waiting import eventually
from toolbox_mcp.facade.catalog import ServerStatus
from toolbox_operator.controller.pods import ServerPod
from toolbox_operator.controller.readiness import assess

ADDRESS = ("host", "port", "database")


class Deployment:
    """A Toolset's `prebuilt` as the operator renders it, a server on that, and the status that follows."""

    def __init__(self, fields, serve, folder):
        source = {key: fields[key] for key in ("type", *ADDRESS)}
        self._namespace = render_all(
            toolbox(),
            secret("db", username=fields["user"], password=fields["password"]),
            custom("Source", "db", **source, checkInterval="1s", credentials={"secretRef": {"name": "db"}}),
            custom("Toolset", "dba", prebuilt={"source": "db", "toolset": "monitor"}),
        )
        [self._toolbox] = self._namespace.toolboxes
        (folder / "catalog.json").write_text(child(self._toolbox, "ConfigMap")["data"]["catalog.json"])
        (folder / "credentials.json").write_bytes(
            b64decode(child(self._toolbox, "Secret")["data"]["credentials.json"])
        )
        self.server = serve(None, "--catalog-dir", folder, "--enable-api")

    def toolset(self):
        report = msgspec.convert(self.server.status(), ServerStatus)
        pod = ServerPod("pod", "default", "127.0.0.1", True, "", self._toolbox.template, report)
        return next(each for each in assess(self._namespace, [pod], {}) if each.target.id == "Toolset/dba")

    def assert_ready_without(self, tools, because=""):
        def check():
            status, listed = self.toolset(), self.server.tools("/mcp/dba")
            warnings = status.details.get("warnings", [])
            named = {each.split()[3] for each in warnings if because in each}
            is_told = named == tools and len(warnings) == len(tools)
            return status.readiness.ready and is_told and len(listed) == status.details["tools"]

        eventually(check, timeout=60)
        manifest = self.server.http.get(f"{self.server.url}/api/toolset").json()["tools"]
        assert not tools & {*self.server.tools(), *manifest}
        metrics = self.server.http.get(f"{self.server.admin_url}/metrics").text
        assert set(re.findall(r"^toolbox_tool_accepted{.*} (\d)", metrics, re.MULTILINE)) == {"1"}


def variables(fields):
    return {f"{fields['type']}_{key}".upper(): str(fields[key]) for key in (*ADDRESS, "user", "password")}


@pytest.fixture(scope="module")
def unloaded():
    with Postgres(shared_preload_libraries="") as server:
        yield server


def test_a_toolset_has_its_query_statistics_only_while_the_extension_works(unloaded, serve, tmp_path):
    database = unloaded.create_database()
    deployed = Deployment(unloaded.source(database), serve, tmp_path)
    deployed.assert_ready_without({"list_query_stats"}, 'relation "pg_stat_statements" does not exist')

    unloaded.sql("CREATE EXTENSION pg_stat_statements", database)
    deployed.assert_ready_without({"list_query_stats"}, "add it to shared_preload_libraries")

    unloaded.settings["shared_preload_libraries"] = "pg_stat_statements"
    unloaded.restart()
    deployed.assert_ready_without(set())
    assert deployed.server.rows("list_query_stats")

    unloaded.sql("DROP EXTENSION pg_stat_statements", database)
    deployed.assert_ready_without({"list_query_stats"}, "does not exist")


def test_a_toolset_has_its_statistics_only_while_the_performance_schema_is_on(serve, tmp_path):
    flags = ["--performance-schema=OFF"]
    with running_mysql(lambda _: flags) as mysql:
        fields = mysql.source(mysql.create_database())
        deployed = Deployment(fields, serve, tmp_path)
        needing = {"show_query_stats", "list_table_stats"} | (set() if mysql.mariadb else {"list_all_locks"})
        deployed.assert_ready_without(needing, "set performance_schema=ON")
        done = run_command(
            "toolbox-mcp", "invoke", "--prebuilt=mysql", "show_query_stats", env=variables(fields)
        )
        assert "the performance schema is off" in done.stderr

        flags.clear()
        mysql.stop()
        mysql.start()
        deployed.assert_ready_without(set())
        assert deployed.server.rows("show_query_stats")


def test_the_flag_leaves_the_tool_out_from_the_first_list_but_an_authors_own_tool_stays(postgres, serve):
    env = variables(postgres.source(postgres.create_database()))
    own = {"kind": "tool", "name": "own", "type": "postgres-list-query-stats", "source": "postgresql-source"}
    server = serve([own], "--prebuilt=postgres/monitor", env=env)
    assert {"own", "list_locks", "list_query_stats"} - server.tools().keys() == {"list_query_stats"}
    assert 'tool list_query_stats: unable to execute query: ERROR: relation "pg_stat' in server.logs()

    done = run_command("toolbox-mcp", "test", "--prebuilt=postgres/monitor", env=env)
    assert "5 passed, 0 failed, 1 skipped" in done.stdout
