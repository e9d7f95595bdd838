"""`helm upgrade` from the release's chart and image, which `make released-image` builds."""

import base64

import httpx

from tests.support import cluster_operator as operator
from tests.support.cluster import PATIENCE, new_namespace
from tests.support.cluster_objects import custom, login, secret, source, tool, toolbox, toolset
from tests.support.cluster_traffic import CallFailed, accepts_connections, rows, steady_traffic, tool_names
from tests.support.definitions import parameter
from tests.support.release import checkout
from tests.support.waiting import eventually

RELEASED_TAG = "released"
WRITE = "UPDATE hotels SET id = 1 RETURNING id"


def objects_of_every_kind(database):
    address = {"host": database.host, "port": str(database.port), "dbname": database.name}
    return [
        secret("admin", "admin", username=database.user, password=database.password, **address),
        toolbox(access="Open"),
        source(database, credentials={"managed": {"adminSecretRef": {"name": "admin"}}}),
        tool("who", "SELECT current_user AS login, id FROM hotels"),
        tool("secret", "SELECT 1"),
        toolset("travel", "who"),
        custom("Prompt", "greet", messages=[{"content": "Hello."}]),
        custom("ToolboxResource", "rules", text="No pets."),
        custom("AuthService", "pods", type="kubernetes", mcpEnabled=False),
        custom("AccessPolicy", "closed", rules=[{"effect": "deny", "targets": [{"tools": ["secret"]}]}]),
    ]


def objects_open_by_omission(database, image):
    """Their Toolbox names the release's image, so its pod stays old after the upgrade."""
    interns = {"effect": "deny", "subjects": [{"groups": ["interns"]}], "targets": [{"tools": ["salaries"]}]}
    tenant = {"setting": "app.tenant", "claim": "sub"}
    return [
        toolbox(image=image),
        login(database),
        source(database),
        custom("Tool", "sql", type="postgres-execute-sql", source="db", description="Runs SQL."),
        tool("one", "SELECT 1"),
        tool("salaries", "SELECT 1"),
        tool("named", "SELECT '{{.name}}' AS name", templateParameters=[parameter("name")]),
        source(database, "tenants", credentials={"secretRef": {"name": "db"}}, claimSettings=[tenant]),
        tool("own", "SELECT id FROM hotels", source="tenants"),
        custom("AuthService", "pods", type="kubernetes", mcpEnabled=False),
        custom("AccessPolicy", "interns", rules=[interns]),
    ]


def succeeds(namespace, name, **arguments):
    try:
        rows(namespace.url(), name, **arguments)
    except CallFailed:
        return False
    return True


def assert_the_old_pod_serves_nothing_that_it_cannot_restrict(namespace):
    namespace.wait_unready("toolbox/default", saying="set access: Open")
    eventually(lambda: not succeeds(namespace, "sql", sql="SELECT 1"), PATIENCE, interval=0.3)

    namespace.patch("toolbox/default", {"spec": {"access": "Open"}})
    namespace.wait_ready("toolbox/default")
    assert not succeeds(namespace, "sql", sql=WRITE)
    # A caller with no token could be an intern.
    assert not succeeds(namespace, "salaries")
    # It would neither escape the template's text, nor notice a table that has no policy.
    assert not tool_names(namespace.url()) & {"named", "own"}
    assert succeeds(namespace, "one")


def stored(namespace, references):
    found = namespace.list(*references)
    return [(each["metadata"]["uid"], each["metadata"]["generation"], each["spec"]) for each in found]


def managed_login(namespace):
    data = namespace.get("secret/toolbox-login.db")["data"]
    return [base64.b64decode(data[key]).decode() for key in ("username", "password")]


def wait_for_pods_of(namespace, image):
    """Until the others have gone, since a pod can fail a call as it leaves."""

    def images():
        running = namespace.list("pods", "--field-selector=status.phase=Running")
        return {pod["spec"]["containers"][0]["image"] for pod in running}

    eventually(lambda: images() == {image}, timeout=PATIENCE, interval=0.5)
    namespace.wait_rollout("toolbox-default")


def operator_routes():
    pod = operator.leader()
    [port] = pod["spec"]["containers"][0]["ports"]
    url = f"http://{pod['status']['podIP']}:{port['containerPort']}"
    return [
        httpx.get(url + path, trust_env=False).status_code for path in ("/healthz", "/readyz", "/metrics")
    ]


def test_an_upgrade_from_the_release_keeps_objects_and_managed_logins_and_fails_no_call(database):
    database.server.sql(f"ALTER ROLE {database.user} CREATEROLE")
    database.sql("CREATE TABLE hotels AS SELECT 1 AS id")
    admin, *objects = objects_of_every_kind(database)
    references = [f"{each['kind']}/{each['metadata']['name']}" for each in objects]

    with operator.restored_afterwards() as values, new_namespace() as namespace, new_namespace() as lagging:
        repository, tag = values["image"]["repository"], values["image"]["tag"]
        operator.install(
            {"image": values["image"] | {"tag": RELEASED_TAG}, "replicas": 1},
            chart=checkout() / "charts/toolbox-operator",
        )
        namespace.apply(admin, *objects)
        lagging.apply(*objects_open_by_omission(database, f"{repository}:{RELEASED_TAG}"))
        namespace.wait_ready(*references)
        lagging.wait_ready("toolbox/default", "tool/sql", "tool/salaries")
        eventually(lambda: accepts_connections(lagging.url()))
        assert succeeds(lagging, "sql", sql=WRITE) and succeeds(lagging, "salaries")
        eventually(lambda: tool_names(lagging.url()) >= {"named", "own"})
        wait_for_pods_of(namespace, f"{repository}:{RELEASED_TAG}")
        eventually(lambda: accepts_connections(namespace.url()))
        before, made = stored(namespace, references), managed_login(namespace)

        with steady_traffic(f"{namespace.url()}/travel", "who") as traffic:
            operator.install(values)
            wait_for_pods_of(namespace, f"{repository}:{tag}")
            namespace.wait_ready(*references)
            assert stored(namespace, references) == before
            assert managed_login(namespace) == made
            assert {(row["login"], row["id"]) for [row] in traffic.answers} == {(made[0], 1)}
            assert operator_routes() == [200, 200, 200]

            # The new operator has taken the login over, and has not merely left it alone.
            namespace.kubectl("annotate", "source/db", "toolbox-operator.dev/rotate=upgraded")
            eventually(lambda: rows(namespace.url(), "who")[0]["login"] != made[0], PATIENCE, interval=0.3)

        assert_the_old_pod_serves_nothing_that_it_cannot_restrict(lagging)
        wait_for_pods_of(lagging, f"{repository}:{RELEASED_TAG}")
