"""No resource serves a configuration or a credential file."""

import json
import os

import pytest

from tests.support.catalogs import problems_in

PEM = "-----BEGIN PRIVATE KEY-----\nMC4CAQAwBQYDK2VwBCIEIMadeUpForThisTest\n-----END PRIVATE KEY-----\n"
PRIVATE = {
    "other.yaml": "sources:\n  # Ours.\n  db: {kind: postgres, host: db}\n",
    "flat.yml": "name: db\nkind: source\n",
    "compact.json": '{"sources": {"db": {}}}',
    "manifest.yaml": "apiVersion: v1\nkind: Secret\ndata: {a: YQ==}\n",
    "account.json": json.dumps({"private_key": PEM}),
    "notes.txt": PEM,
    "db_password.txt": "hunter2",
}
WITH_A_PASSWORD = {"compose.yaml": "services:\n  db:\n    environment: [POSTGRES_PASSWORD=hunter2]\n"}
ORDINARY = {
    "reset-password.md": "Write this:\n\nsources:\n  db: {password: example}\n",
    "dbt.yml": "version: 2\nsources:\n  - name: shop\n",
    "openapi.yaml": "properties:\n  password:\n    type: string\n",
    "primary_key.txt": "id",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    for name, text in (PRIVATE | WITH_A_PASSWORD | ORDINARY).items():
        (folder / name).write_text(text)
        os.utime(folder / name, (0, 0))
    (folder / "link.txt").symlink_to(folder / "other.yaml")
    return folder


@pytest.fixture(scope="module")
def server(serve_module, folder):
    template = {"kind": "resourceTemplate", "name": "all", "type": "file"}
    return serve_module([template | {"uriTemplate": f"file://{folder}/{{path}}"}], folder=folder)


def read(server, path):
    return server.rpc("resources/read", {"uri": f"file://{path}"})


@pytest.mark.parametrize("name", [*PRIVATE, *WITH_A_PASSWORD, "link.txt"])
def test_a_template_refuses_a_private_file(server, folder, name):
    assert "never served" in read(server, folder / name)["error"]["message"]


def test_a_template_refuses_the_configuration_that_defines_it(server):
    assert "never served" in read(server, server.config)["error"]["message"]


@pytest.mark.parametrize("name", ORDINARY)
def test_a_template_serves_a_file_that_only_looks_like_one(server, folder, name):
    assert read(server, folder / name)["result"]["contents"][0]["text"] == ORDINARY[name]


@pytest.mark.parametrize("name", PRIVATE)
def test_a_resource_that_names_a_private_file_is_invalid(folder, name):
    [problem] = problems_in({"kind": "resource", "name": "r", "type": "file", "path": name}, folder=folder)
    assert "never served" in problem.message
