"""Credentials that a spec writes out travel in the catalog's Secret."""

import json
from base64 import b64decode

from tests.support.cluster_objects import custom


def test_a_header_that_a_spec_writes_out_reaches_the_pods_and_no_config_map(shared, shared_database):
    # An HTTP source is ready once its port accepts a connection.
    address = f"http://{shared_database.host}:{shared_database.port}/?api_key=canary-address"
    request = {"method": "GET", "path": "a", "headers": {"X-Api-Key": "canary-tool"}}
    shared.apply(
        custom(
            "Source", "api", type="http", baseUrl=address, headers={"Authorization": "Bearer canary-source"}
        ),
        custom("Tool", "ask", type="http", source="api", description="Asks the API.", **request),
    )
    shared.wait_ready("source/api", "tool/ask")

    config_maps = json.dumps(shared.list("configmaps"))
    assert "Tool/ask" in config_maps
    assert "canary" not in config_maps
    [stored] = filter(None, (each["data"].get("credentials.json") for each in shared.list("secrets")))
    assert b64decode(stored).count(b"canary") == 3
