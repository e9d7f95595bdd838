"""The names of the types that Toolbox 1.15.0 has and this server does not implement itself."""

SOURCE_TYPES = frozenset(
    """
    alloydb-admin alloydb-postgres arcadedb bigquery bigtable cassandra clickhouse
    cloud-gemini-data-analytics cloud-healthcare cloud-logging-admin cloud-monitoring cloud-sql-admin
    cloud-sql-mssql cloud-sql-mysql cloud-sql-postgres cloud-storage cockroachdb couchbase databaseinsights
    datalineage dataplex dataproc dgraph elasticsearch falkordb firebird firestore looker mindsdb mongodb
    mssql neo4j oceanbase oracle redis scylladb serverless-spark singlestore snowflake spanner tidb trino
    valkey yugabytedb
    """.split()  # noqa: SIM905
)
