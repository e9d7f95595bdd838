"""The names of Toolbox 1.15.0's types and prebuilt configurations, to find a typo without its binary."""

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

_BY_PREFIX = {
    "alloydb": """
        ai-nl create-cluster create-instance create-user get-cluster get-instance get-user list-clusters
        list-instances list-users wait-for-operation
    """,
    "arcadedb": "execute-cypher execute-sql",
    "bigquery": """
        analyze-contribution conversational-analytics execute-sql forecast get-dataset-info get-table-info
        list-dataset-ids list-table-ids search-catalog sql
    """,
    "bigtable": """
        create-cluster create-instance create-logical-view create-materialized-view create-table
        delete-cluster delete-instance delete-logical-view delete-materialized-view delete-table get-cluster
        get-instance get-logical-view get-materialized-view get-table list-clusters list-instances
        list-logical-views list-materialized-views list-schemas list-tables sql update-cluster update-instance
        update-logical-view update-materialized-view update-table
    """,
    "cassandra": "cql",
    "clickhouse": "execute-sql list-databases list-tables sql",
    "cloud-gemini": "data-analytics-query",
    "cloud-healthcare": """
        fhir-fetch-page fhir-patient-everything fhir-patient-search get-dataset get-dicom-store
        get-dicom-store-metrics get-fhir-resource get-fhir-store get-fhir-store-metrics list-dicom-stores
        list-fhir-stores retrieve-rendered-dicom-instance search-dicom-instances search-dicom-series
        search-dicom-studies
    """,
    "cloud-logging-admin": "list-log-names list-resource-types query-logs",
    "cloud-monitoring": "query-prometheus",
    "cloud-sql": """
        admin-execute-many admin-sql-many clone-instance connect-gce create-backup create-database
        create-users get-instance list-databases list-instances mssql-create-instance mysql-create-instance
        postgres-create-instance restore-backup wait-for-operation
    """,
    "cloud-storage": """
        copy-object create-bucket delete-bucket delete-object download-object get-bucket-iam-policy
        get-bucket-metadata get-object-metadata list-buckets list-objects move-object read-object
        upload-object write-object
    """,
    "cockroachdb": "execute-sql list-schemas list-tables sql",
    "conversational-analytics": """
        ask-data-agent create-data-agent delete-data-agent get-data-agent-info list-accessible-data-agents
        update-data-agent
    """,
    "couchbase": "sql",
    "databaseinsights": """
        get-advanced-aggregated-query-stats get-advanced-aggregated-wait-event-stats
        get-advanced-time-series-query-stats get-advanced-time-series-wait-event-stats
        get-index-recommendations
    """,
    "datalineage": "search-lineage",
    "dataplex": """
        check-data-quality create-data-asset create-data-product discover-metadata generate-data-insights
        generate-data-profile get-data-asset get-data-insights get-data-product get-data-profile
        get-data-quality-results get-discovery-results get-operation get-run-status list-data-assets
        list-data-products lookup-context lookup-entry search-aspect-types search-dq-scans search-entries
        update-data-asset update-data-product update-data-product-aspects
    """,
    "dataproc": "get-cluster get-job list-clusters list-jobs",
    "dgraph": "dql",
    "elasticsearch": "esql execute-esql",
    "falkordb": "cypher execute-cypher list-graphs schema",
    "firebird": "execute-sql sql",
    "firestore": """
        add-documents delete-documents get-documents get-rules list-collections mongodb-execute-mql
        mongodb-get-schema query query-collection update-document validate-rules
    """,
    "looker": """
        add-dashboard-element add-dashboard-filter conversational-analytics create-agent
        create-dashboard-layout create-git-branch create-project-directory create-project-file
        create-view-from-table delete-agent delete-git-branch delete-project-directory delete-project-file
        dev-mode generate-embed-url get-agent get-connection-databases get-connection-schemas
        get-connection-table-columns get-connection-tables get-connections get-dashboard get-dashboards
        get-dimensions get-explore get-explores get-field-value-suggestions get-filters get-git-branch
        get-lookml-tests get-looks get-measures get-models get-parameters get-project-directories
        get-project-file get-project-files get-projects health-analyze health-pulse health-vacuum list-agents
        list-git-branches make-dashboard make-look query query-sql query-url run-dashboard run-look
        run-lookml-tests switch-git-branch update-agent update-dashboard-element
        update-dashboard-layout-component update-project-file validate-project
    """,
    "mindsdb": "execute-sql sql",
    "mongodb": "aggregate delete-many delete-one find find-one insert-many insert-one update-many update-one",
    "mssql": "execute-sql list-tables sql",
    "mysql": """
        execute-sql get-query-plan list-active-queries list-all-locks list-table-fragmentation
        list-table-stats list-tables list-tables-missing-unique-indexes show-query-stats sql
    """,
    "neo4j": "cypher execute-cypher schema",
    "oceanbase": "execute-sql sql",
    "oracle": "execute-sql sql",
    "postgres": """
        database-overview execute-sql get-column-cardinality list-active-queries list-available-extensions
        list-database-stats list-indexes list-installed-extensions list-locks list-pg-settings
        list-publication-tables list-query-stats list-roles list-schemas list-sequences list-stored-procedure
        list-table-stats list-tables list-tablespaces list-triggers list-views long-running-transactions
        replication-stats sql upgrade-precheck
    """,
    "scylladb": "cql",
    "serverless-spark": """
        cancel-batch create-pyspark-batch create-spark-batch get-batch get-session get-session-template
        list-batches list-sessions
    """,
    "singlestore": "execute-sql sql",
    "snowflake": "execute-sql sql",
    "spanner": "execute-sql list-graphs list-tables search-catalog sql",
    "sqlite": "execute-sql sql",
    "tidb": "execute-sql sql",
    "trino": "execute-sql sql",
    "vector-assist": """
        apply-spec define-spec delete-spec generate-query get-spec improve-query-recall list-specs modify-spec
    """,
    "yugabytedb": "sql",
}

TOOL_TYPES = frozenset(
    {
        "redis",
        "valkey",
        *(f"{prefix}-{name}" for prefix, names in _BY_PREFIX.items() for name in names.split()),
    }
)
