"""Credentials that an object writes into a request or a statement, or only refers to."""

import json

import pytest

from tests.support.cluster_objects import custom, secret, toolbox
from tests.support.rendering import database, reason, render
from toolbox_mcp.catalog.last_good import may_stand_in
from toolbox_mcp.catalog.rendered import GoodVersion, input_of
from toolbox_operator.render.catalog import with_last_good

KEY = "canary-7f3a9"
API = custom("Source", "api", type="http", baseUrl="https://api.test/")
REQUEST = {"type": "http", "source": "api", "description": "D.", "method": "POST", "path": "a"}
REFERENCE = '__REF__("projects/p/secrets/s/versions/1")'


@pytest.mark.parametrize(
    "fields",
    [
        REQUEST | {"path": f"a?api_key={KEY}"},
        REQUEST | {"path": f"services/T01/B02/{KEY}f8a7b6c5d4e3"},
        REQUEST | {"requestBody": json.dumps({"token": KEY})},
        {
            "type": "postgres-sql",
            "source": "db",
            "description": "D.",
            "statement": f"SELECT dblink_connect('password={KEY}')",
        },
    ],
)
def test_a_key_in_a_tools_request_or_statement_reaches_the_pods_and_no_config_map(fields):
    rendered = render(API, database(), custom("Tool", "t", **fields), toolbox(keepLastGood=True))

    assert KEY not in json.dumps([each for each in rendered.children if each["kind"] != "Secret"])
    documents = input_of(rendered.package.catalog, rendered.package.credentials).documents
    [served] = [each.body for each in documents if each.id == "Tool/t"]
    assert fields.items() <= served.items()


def test_the_path_of_a_later_edit_is_not_merged_into_the_last_good_version():
    entries = render(API, custom("Tool", "t", **REQUEST | {"path": f"b?api_key={KEY}"})).entries
    earlier = {"Tool/t": GoodVersion("uid", 1, "digest", REQUEST)}

    assert with_last_good(dict(entries), earlier, None, None)["Tool/t"].last_good is None


def test_a_last_good_version_does_not_stand_in_for_an_edit_that_changes_a_header():
    def body(tenant, path):
        tool = custom("Tool", "t", **REQUEST | {"path": path, "headers": {"X-Tenant": tenant}})
        return render(API, tool).entries["Tool/t"].body

    assert may_stand_in(body("acme", "a"), body("acme", "b"))
    assert not may_stand_in(body("acme", "a"), body("globex", "b"))


@pytest.mark.parametrize(
    "login", [{"queryParams": {"application_name": REFERENCE}}, {"credentials": {"secretRef": {"name": "s"}}}]
)
def test_a_secret_manager_reference_in_a_source_or_its_secret_is_refused(login):
    rendered = render(secret("s", username="u", password=REFERENCE), database(**login))

    assert reason(rendered, "Source/db") == "Invalid"
    assert "__REF__(…) is not looked up" in rendered.entries["Source/db"].problem.message
