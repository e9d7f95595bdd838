"""A PostgreSQL server that pods can reach, on either kind of cluster."""

import secrets
from dataclasses import dataclass

from tests.support.cluster import node_address
from tests.support.postgres import Postgres


@dataclass(frozen=True)
class Database:
    """A database, with a login that owns it and is no superuser."""

    server: Postgres
    name: str
    user: str
    password: str

    @property
    def host(self):
        return self.server.host

    @property
    def port(self):
        return self.server.port

    def sql(self, script):
        return self.server.sql(f"SET ROLE {self.user};\n{script}", self.name)

    def connections(self, condition="true"):
        query = f"SELECT count(*) FROM pg_stat_activity WHERE usename = '{self.user}' AND {condition}"
        return int(self.server.sql(query))


class NodePostgres(Postgres):
    """Listens on the node's address."""

    def __init__(self):
        super().__init__(node_address())

    def new_database(self):
        name = self.create_database()
        database = Database(self, name, user=f"owner_{name}", password=secrets.token_hex(12))
        self.sql(
            f"CREATE ROLE {database.user} LOGIN PASSWORD '{database.password}';"
            f"ALTER DATABASE {name} OWNER TO {database.user}"
        )
        return database
