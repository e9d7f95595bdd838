"""A Source with row filters, taken from its manifest through the operator's code to a server's definition."""

import json
from dataclasses import replace

from tests.support.cluster_objects import secret, toolbox
from tests.support.rendering import database, render_all, with_metadata
from toolbox_mcp.facade.catalog import with_credentials
from toolbox_operator import logins
from toolbox_operator.api import names

OWN = {
    "filters": [
        {"table": "customer", "column": "customer_id", "claim": "customer"},
        {"table": "rental", "column": "customer_id", "claim": "customer"},
        {"table": "payment", "through": "rental_id"},
    ],
    "shared": ["film", "category", "store"],
}
ALL_WRITES = ["INSERT", "UPDATE", "DELETE"]


class ManagedSource:
    """It is its own store for the login's record."""

    def __init__(self, site, name="own", **managed):
        self.site, self.name, self.managed = site, name, managed
        self.data = {}
        self.spec = {}

    async def save(self, data):
        self.data = dict(data)

    @property
    def login(self):
        return self.data["username"], self.data["password"]

    @property
    def withheld(self):
        listed = json.loads(self.data.get("withheld", "[]").replace("public.", ""))
        return {each["name"]: each["reason"] for each in listed}

    def rendered(self):
        admin = self.site.request.admin
        keys = {key: str(getattr(admin, key)) for key in ("host", "port", "dbname", "username", "password")}
        allowed = {names.ROW_SECURITY_ANNOTATION: "*", names.WRITABLE_ANNOTATION: "*"}
        labels = {names.MANAGED_BY_LABEL: names.OPERATOR, names.CREDENTIALS_LABEL: names.OWN_CREDENTIALS}
        address = {"host": admin.host, "port": admin.port, "database": admin.dbname}
        credentials = {"managed": {"adminSecretRef": {"name": "admin"}, **self.managed}}
        return render_all(
            toolbox(),
            database(self.name, **address, credentials=credentials, **self.spec),
            with_metadata(secret("admin", "admin", **keys), annotations=allowed),
            with_metadata(secret(names.LOGIN_SECRET_PREFIX + self.name, **self.data), labels=labels),
        ).contents.sources[f"Source/{self.name}"]

    async def reconcile(self, rotate="", **managed):
        self.managed = {key: value for key, value in (self.managed | managed).items() if value is not None}
        request = replace(self.rendered().login, namespace=self.site.request.database, rotate_token=rotate)
        await logins.reconcile(request, self, frozenset())
        return self

    def definitions(self, name=None, **fields):
        """The source, with an execute-sql tool of the same name."""
        entry, name = self.rendered().entry, name or self.name
        source = with_credentials(entry.body, entry.credentials) | {"kind": "source", "name": name} | fields
        tool = {"kind": "tool", "name": name, "type": "postgres-execute-sql", "description": "Run SQL."}
        return [source, tool | {"source": name}]


class Caller:
    def __init__(self, server, issuer, **claims):
        self.server, self.headers = server, {"corp_token": issuer.token(**claims)}

    def call(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return self.server.rpc("tools/call", params, headers=self.headers)["result"]

    def text(self, tool, **arguments):
        return "\n".join(block["text"] for block in self.call(tool, **arguments)["content"])

    def rows(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result
        return [json.loads(block["text"]) for block in result["content"]]

    def error(self, tool, **arguments):
        result = self.call(tool, **arguments)
        assert result.get("isError"), result
        return result["content"][0]["text"]
