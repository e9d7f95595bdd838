import json

import pytest

from toolbox_mcp.catalog.load.variables import mask, unmask
from toolbox_mcp.skills.configured import without_credentials


def cleaned(fields, known=()):
    masked = json.loads(mask(json.dumps(fields)))
    return json.loads(unmask(json.dumps(without_credentials(masked, known, ("my-db",)), ensure_ascii=False)))


@pytest.mark.parametrize(
    ("written", "carried"),
    [
        ({"password": 1234}, {"password": "${MY_DB_PASSWORD}"}),
        ({"password": "${PW:hunter2}"}, {"password": "${PW}"}),
        ({"password": "hunter${N}"}, {"password": "${MY_DB_PASSWORD}"}),
        ({"apiKey": "hunter2"}, {"apiKey": "${MY_DB_APIKEY}"}),
        ({"headers": {"Cookie": "hunter2"}}, {"headers": {"Cookie": "${MY_DB_HEADERS_COOKIE}"}}),
        ({"headers": {"X": "Bearer ${T:hunter2}"}}, {"headers": {"X": "Bearer ${T}"}}),
        ({"queryParams": {"api_key": "x"}}, {"queryParams": {"api_key": "${MY_DB_QUERYPARAMS_API_KEY}"}}),
        ({"uri": "mongodb://app:hunter2@${HOST}/x"}, {"uri": "${MY_DB_URI}"}),
        ({"uri": "mongodb://${USER}:${PW:hunter2}@db/x"}, {"uri": "mongodb://${USER}:${PW}@db/x"}),
        ({"uri": "${URI:redis://:hunter2@db}"}, {"uri": "${URI}"}),
        ({"address": ["Server=db;Pwd=hunter2"]}, {"address": ["${MY_DB_ADDRESS_0}"]}),
        ({"path": "/search?access_token=hunter2"}, {"path": "${MY_DB_PATH}"}),
        ({"passphrase": "open sesame"}, {"passphrase": "${MY_DB_PASSPHRASE}"}),
        ({"baseUrl": "https://api.test/?appid=hunter2"}, {"baseUrl": "${MY_DB_BASEURL}"}),
        (
            {"requestBody": '{"api_key": "tv-hunter2"}'},
            {"requestBody": '{"api_key": "${MY_DB_REQUESTBODY_1}"}'},
        ),
        ({"pin": "typed-as-secret"}, {"pin": "${MY_DB_PIN}"}),
    ],
)
def test_a_credential_gives_way_to_a_variable(written, carried):
    assert cleaned(written, known={"typed-as-secret"}) == carried


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "${HOST:localhost}", "port": 5432, "readOnly": True},
        {"password": "${PW}", "token": "${TOKEN:}"},
        {"headers": {"Content-Type": "application/json"}},
        {"statement": "SELECT 1 WHERE key=$1", "parameters": [{"name": "token", "default": "a"}]},
        {"path": "/items?key={{.key}}"},
        {"type": "postgres", "user": "postgres", "database": "postgres"},
    ],
)
def test_everything_else_is_carried_as_written(fields):
    assert cleaned(fields, known={"postgres"}) == fields
