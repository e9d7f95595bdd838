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

PREBUILT_NAMES = frozenset(
    """
    alloydb-omni alloydb-postgres alloydb-postgres-admin alloydb-postgres-observability bigquery bigtable
    clickhouse cloud-healthcare cloud-sql-mssql cloud-sql-mssql-admin cloud-sql-mssql-observability
    cloud-sql-mysql cloud-sql-mysql-admin cloud-sql-mysql-observability cloud-sql-postgres
    cloud-sql-postgres-admin cloud-sql-postgres-observability cloud-storage
    conversational-analytics-with-data-agent dataplex dataproc elasticsearch falkordb firestore looker
    looker-conversational-analytics looker-dev mindsdb mssql neo4j oceanbase oracledb serverless-spark
    singlestore snowflake spanner spanner-postgres
    """.split()  # noqa: SIM905
)

READ_ONLY_TYPES = frozenset(
    {"alloydb-postgres", "bigquery", "cloud-gemini-data-analytics", "cloud-sql-mysql", "cloud-sql-postgres"}
)
"""The source types on which Toolbox has a `readOnly` field."""
