"""The catalogs and objects that the releases stored open whole, and restrict what they restricted."""

import gzip
import json
import re

import pytest
import yaml

from tests.support.cluster_objects import API_VERSION
from tests.support.issuer import Issuer
from tests.support.release import RELEASES, STORED
from tests.support.server import run_command
from tests.support.waiting import eventually

FIRST, SECOND = RELEASES
OBJECTS = "objects"
"""In place of a release: the stored objects as today's operator renders them, after the edits it asks for."""
EDITS = {
    "Toolbox/default": "access: Open",
    "Toolbox/web": "access: Open",
    "Source/lite": "readOnly: true",
}
HOTELS = "CREATE TABLE hotels (id int, name text); INSERT INTO hotels VALUES (1, 'Adler'), (2, 'Krone');"


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture(scope="module")
def here(postgres, mysql, issuer):
    """Points a stored text at these servers. `render` puts `stand-in` for every Secret's values."""
    postgres.sql(
        """CREATE ROLE "stand-in" LOGIN PASSWORD 'stand-in'; CREATE DATABASE stored;\n"""
        f"""\\connect stored\n{HOTELS} GRANT ALL ON hotels TO "stand-in\""""
    )
    mysql.sql(
        f"CREATE DATABASE `stored`; USE `stored`; {HOTELS}"
        "CREATE USER 'stand-in' IDENTIFIED BY 'stand-in'; GRANT SELECT ON hotels TO 'stand-in'"
    )
    places = {"65431": postgres.port, "65432": mysql.port, "http://127.0.0.1:65433": issuer.url}
    return lambda text: re.sub(rf"\b({'|'.join(places)})\b", lambda found: str(places[found[0]]), text)


def stored_objects():
    lists = (yaml.safe_load((STORED / release / "objects.yaml").read_text()) for release in RELEASES)
    return [{"apiVersion": API_VERSION} | each for objects in lists for each in objects]


def operator(*command, objects):
    return run_command("toolbox-operator", *command, "-f", "-", input=yaml.safe_dump_all(objects))


@pytest.fixture(scope="module")
def rendered():
    objects = stored_objects()
    for each in objects:
        if edit := EDITS.get(f"{each['kind']}/{each['metadata']['name']}"):
            each["spec"] |= yaml.safe_load(edit)
    done = operator("render", objects=objects)
    assert done.returncode == 0, done.stderr
    return list(yaml.load_all(done.stdout, yaml.CSafeLoader))


@pytest.fixture(scope="module")
def serve_volume(serve_module, here, rendered, tmp_path_factory):
    def files_of(origin, toolbox):
        if origin != OBJECTS:
            return {path.name: path.read_bytes() for path in (STORED / origin / toolbox).iterdir()}
        own = {each["kind"]: each for each in rendered if each["metadata"]["name"] == f"toolbox-{toolbox}"}
        texts = own["ConfigMap"]["data"] | own["Secret"]["stringData"]
        return {name: text.encode() for name, text in texts.items()}

    def start(origin, toolbox):
        folder = tmp_path_factory.mktemp("volume")
        for name, content in files_of(origin, toolbox).items():
            unpack, pack = (gzip.decompress, gzip.compress) if name.endswith(".gz") else (bytes, bytes)
            text = here(unpack(content).decode())
            (folder / name).write_bytes(pack(text.encode()))
            if name.startswith("catalog"):
                documents = json.loads(text)["documents"]
        server = serve_module(None, f"--catalog-dir={folder}")
        server.documents = documents
        return server

    return start


@pytest.fixture(scope="module", params=[*RELEASES, OBJECTS])
def server(request, serve_volume):
    return serve_volume(request.param, "default")


def call(server, name, headers=None, **arguments):
    return server.post("tools/call", {"name": name, "arguments": arguments}, headers=headers)


def rows(response):
    result = response.json()["result"]
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"])


def read(server, uri, headers=None):
    return server.rpc("resources/read", {"uri": uri}, headers=headers)["result"]["contents"][0]["text"]


def test_validate_refuses_only_what_was_unsafe_and_gives_the_edit():
    report = json.loads(operator("validate", "--format=json", objects=stored_objects()).stdout)
    errors = {each["object"]: each["message"] for each in report["problems"] if each["severity"] == "error"}
    assert errors.keys() == EDITS.keys()
    assert all(f"set {edit}" in errors[id] for id, edit in EDITS.items())


def test_every_definition_is_ready_with_its_digest(server):
    def reported():
        objects = server.status()["objects"]
        return all(each["state"] != "pending" for each in objects.values()) and objects

    objects = eventually(reported)
    unready = {id: each["message"] for id, each in objects.items() if each["state"] != "ready"}
    # The login may read only hotels, which is too little for some prebuilt reports.
    lacks = re.compile("pg_stat_statements|PROCESS privilege|command denied")
    assert {id: why for id, why in unready.items() if not ("#" in id and lacks.search(why))} == {}
    assert {id: each["digest"] for id, each in objects.items()} == {
        each["id"]: each["digest"] for each in server.documents
    }


def test_every_tool_that_can_run_is_listed_and_every_database_answers(server):
    def ready_tools():
        objects, tools = server.status()["objects"], [it for it in server.documents if it["kind"] == "tool"]
        return {each["body"]["name"] for each in tools if objects[each["id"]]["state"] == "ready"}

    eventually(lambda: server.tools().keys() == ready_tools())
    assert rows(call(server, "find_hotel", id=1)) == [{"id": 1, "name": "Adler"}]
    assert rows(call(server, "count")) == [{"n": 2}]
    for engine in ("pg", "my", "lite"):
        assert rows(call(server, f"{engine}_execute_sql", sql="SELECT 2 AS two")) == [{"two": 2}]


def test_toolsets_prompts_and_resources_are_served(server):
    assert list(server.tools("/mcp/travel")) == ["count", "find_hotel"]
    prompt = server.rpc("prompts/get", {"name": "plan_stay", "arguments": {"city": "Bern"}}, "/mcp/travel")
    assert prompt["result"]["messages"][0]["content"]["text"] == "Find hotels in Bern."
    assert read(server, "docs://rules") == "No pets."
    assert "hotels" in read(server, "schema://pg")
    assert server.http.get(f"{server.url}/ui/").status_code == 200


def test_every_restriction_holds(server, issuer):
    assert call(server, "me").status_code == 401
    assert rows(call(server, "me", {"corp_token": issuer.token()})) == [{"caller": "alice"}]
    assert call(server, "me", {"corp_token": issuer.token(scope="none")}).status_code == 403
    assert "access policy" in call(server, "find_hotel", id=2).text
    assert "table" in server.error("find_hotel", id=1, table="pg_user")
    assert "read-only" in server.error("pg_execute_sql", sql="DELETE FROM hotels")
    assert "confirm" in call(server, "close-all").text
    assert [call(server, "once").status_code for _ in range(2)] == [200, 429]
    masked = call(server, "guests", ids=[1, 2])
    assert len(rows(masked)) == 1 and "Adler" not in masked.text and "truncated" in masked.text


def test_a_compressed_catalog_is_served_only_to_those_whom_its_policy_allows(serve_volume, issuer):
    server = serve_volume(FIRST, "large")
    tome = read(server, "docs://tome", {"corp_token": issuer.token(teams=["readers"])})
    assert tome == "Too long for a plain catalog." * 10_000
    refusal = server.rpc("resources/read", {"uri": "docs://tome"}, headers={"corp_token": issuer.token()})
    assert "error" in refusal


@pytest.mark.parametrize("origin", [SECOND, OBJECTS])
def test_an_allow_rule_and_the_later_fields_hold_where_access_was_left_out(serve_volume, issuer, origin):
    server = serve_volume(origin, "later")
    clerk = {"corp_token": issuer.token(teams=["clerks"])}
    for stranger in ({}, {"corp_token": issuer.token()}):
        assert "Adler" not in call(server, "names", stranger).text
    assert "Adler" in call(server, "names", clerk).text
    assert rows(call(server, "rename", clerk, id=1)) == [{"id": 1}]
    assert "maxAffectedRows" in call(server, "rename", clerk, id=2).text
    assert "find_tools" in server.tools("/mcp/desk", clerk)
