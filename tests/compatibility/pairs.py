"""Starts both servers on the same files, databases, API and token issuer."""

import contextlib
import os
import re
from pathlib import Path

from tests.compatibility.answers import answer_of
from tests.support.http_api import http_api
from tests.support.issuer import Issuer
from tests.support.reference import Reference
from tests.support.server import Server

CONFIGS = Path(__file__).parent / "configs"
HOTELS = """
CREATE TABLE hotels (id int PRIMARY KEY, name text, opened date);
INSERT INTO hotels VALUES (1, 'Zürich Inn', '2024-02-29'), (2, 'Basel Hof', NULL);
CREATE VIEW names AS SELECT name FROM hotels;
"""
FLAGS = {
    "open": [
        "--configs=" + ",".join(f"{CONFIGS}/{name}.yaml" for name in ("parameters", "sources", "documents")),
        "--enable-api",
        "--allowed-hosts=127.0.0.1",
        "--http-max-request-bytes=100000",
    ],
    "bearer": [f"--tools-file={CONFIGS}/bearer.yaml", "--toolbox-url=https://tools.example.com/mcp"],
}


def _tokens(issuer):
    return {
        "alice": issuer.token(email="alice@example.com"),
        "writer": issuer.token(scope="read write"),
        "unscoped": issuer.token(scope=None),
        "partner": issuer.token(aud="partner", sub="bob"),
        "expired": issuer.token(exp=1),
        "forged": issuer.token("forger"),
        "opaque": issuer.opaque_token(),
        "opaque_for_anyone": issuer.opaque_token(aud=None),
    }


@contextlib.contextmanager
def both_servers(new_folder, postgres, mysql):
    """Gives a function from a probe to our answer and Toolbox's."""
    with contextlib.ExitStack() as stack:
        issuer, api = stack.enter_context(Issuer()), stack.enter_context(http_api())
        env = os.environ | {
            "ISSUER": issuer.url,
            "API": api.url,
            "FOLDER": str(CONFIGS),
            "EMPTY": "",
            "PG_PORT": str(postgres.port),
            "PG_PASSWORD": postgres.password,
            "PG_DATABASE": postgres.create_database(HOTELS + "CREATE TYPE mood AS ENUM ('calm');"),
            "MYSQL_PORT": str(mysql.port),
            "MYSQL_PASSWORD": mysql.password,
            "MYSQL_DATABASE": mysql.create_database(HOTELS),
        }
        servers = {
            catalog: [
                stack.enter_context(kind(new_folder(), None, *flags, env=env)) for kind in (Server, Reference)
            ]
            for catalog, flags in FLAGS.items()
        }
        values = _tokens(issuer) | {"folder": str(CONFIGS)}

        def filled(text):
            return re.sub(r"@(\w+)@", lambda found: values[found[1]], text)

        def ask(probe):
            request = {
                "content": filled(probe.body),
                "headers": {name: filled(value) for name, value in probe.headers.items()},
            }
            return [
                answer_of(server.http.request(probe.method, server.url + probe.path, **request))
                for server in servers[probe.catalog]
            ]

        yield ask
