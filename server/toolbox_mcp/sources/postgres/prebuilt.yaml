kind: source
name: postgresql-source
type: postgres
host: ${POSTGRES_HOST:localhost}
port: ${POSTGRES_PORT:5432}
database: ${POSTGRES_DATABASE}
user: ${POSTGRES_USER}
password: ${POSTGRES_PASSWORD}
queryParams: ${POSTGRES_QUERY_PARAMS:}
---
kind: tool
name: execute_sql
type: postgres-execute-sql
source: postgresql-source
description: Runs one SQL statement on the PostgreSQL database.
---
kind: tool
name: database_overview
type: postgres-database-overview
source: postgresql-source
---
kind: tool
name: get_column_cardinality
type: postgres-get-column-cardinality
source: postgresql-source
---
kind: tool
name: get_query_plan
type: postgres-sql
source: postgresql-source
description: Shows the plan that PostgreSQL would use for one statement, as JSON, without running it.
templateParameters:
  - name: query
    type: string
    description: The statement, without EXPLAIN.
statement: |
  EXPLAIN (FORMAT JSON) {{.query}}
---
kind: tool
name: list_active_queries
type: postgres-list-active-queries
source: postgresql-source
---
kind: tool
name: list_autovacuum_configurations
type: postgres-sql
source: postgresql-source
description: Lists the autovacuum settings and their values.
annotations: {readOnlyHint: true}
statement: |
  SELECT name, setting FROM pg_settings WHERE name LIKE 'autovacuum%' ORDER BY name
---
kind: tool
name: list_available_extensions
type: postgres-list-available-extensions
source: postgresql-source
---
kind: tool
name: list_database_stats
type: postgres-list-database-stats
source: postgresql-source
---
kind: tool
name: list_indexes
type: postgres-list-indexes
source: postgresql-source
---
kind: tool
name: list_installed_extensions
type: postgres-list-installed-extensions
source: postgresql-source
---
kind: tool
name: list_invalid_indexes
type: postgres-sql
source: postgresql-source
description: Lists indexes that queries cannot use, as a failed CREATE INDEX CONCURRENTLY leaves them.
annotations: {readOnlyHint: true}
statement: |
  SELECT n.nspname AS schema_name, x.relname AS index_name, t.relname AS table_name,
    pg_size_pretty(pg_relation_size(x.oid)) AS index_size, i.indisready, i.indisvalid,
    pg_get_indexdef(x.oid) AS index_def
  FROM pg_index i
  JOIN pg_class x ON x.oid = i.indexrelid
  JOIN pg_class t ON t.oid = i.indrelid
  JOIN pg_namespace n ON n.oid = x.relnamespace
  WHERE NOT i.indisvalid ORDER BY 1, 2
---
kind: tool
name: list_locks
type: postgres-list-locks
source: postgresql-source
---
kind: tool
name: list_memory_configurations
type: postgres-sql
source: postgresql-source
description: Lists the settings that govern memory, with their values and units.
annotations: {readOnlyHint: true}
statement: |
  SELECT name, current_setting(name) AS setting FROM pg_settings
  WHERE name ~ '_(mem|buffers)$' OR name = 'effective_cache_size'
  ORDER BY name
---
kind: tool
name: list_pg_settings
type: postgres-list-pg-settings
source: postgresql-source
---
kind: tool
name: list_publication_tables
type: postgres-list-publication-tables
source: postgresql-source
---
kind: tool
name: list_query_stats
type: postgres-list-query-stats
source: postgresql-source
---
kind: tool
name: list_replication_slots
type: postgres-sql
source: postgresql-source
description: Lists replication slots, and how much write-ahead log each keeps from being removed.
annotations: {readOnlyHint: true}
statement: |
  SELECT slot_name, slot_type, plugin, database, temporary, active, restart_lsn, confirmed_flush_lsn,
    xmin, catalog_xmin,
    pg_size_pretty(
      CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - restart_lsn
    ) AS retained_wal
  FROM pg_replication_slots ORDER BY slot_name
---
kind: tool
name: list_roles
type: postgres-list-roles
source: postgresql-source
---
kind: tool
name: list_schemas
type: postgres-list-schemas
source: postgresql-source
---
kind: tool
name: list_sequences
type: postgres-list-sequences
source: postgresql-source
---
kind: tool
name: list_stored_procedure
type: postgres-list-stored-procedure
source: postgresql-source
---
kind: tool
name: list_table_stats
type: postgres-list-table-stats
source: postgresql-source
---
kind: tool
name: list_tables
type: postgres-list-tables
source: postgresql-source
---
kind: tool
name: list_tablespaces
type: postgres-list-tablespaces
source: postgresql-source
---
kind: tool
name: list_top_bloated_tables
type: postgres-sql
source: postgresql-source
description: Lists the tables with the most dead rows, and when each was last vacuumed and analysed.
annotations: {readOnlyHint: true}
parameters:
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
statement: |
  SELECT schemaname AS schema_name, relname AS relation_name, n_live_tup AS live_tuples,
    n_dead_tup AS dead_tuples,
    round(100.0 * n_dead_tup / greatest(n_live_tup + n_dead_tup, 1), 2) AS dead_tuple_percentage,
    last_vacuum, last_autovacuum, last_analyze, last_autoanalyze
  FROM pg_stat_user_tables ORDER BY n_dead_tup DESC, 1, 2 LIMIT $1
---
kind: tool
name: list_triggers
type: postgres-list-triggers
source: postgresql-source
---
kind: tool
name: list_views
type: postgres-list-views
source: postgresql-source
---
kind: tool
name: long_running_transactions
type: postgres-long-running-transactions
source: postgresql-source
---
kind: tool
name: replication_stats
type: postgres-replication-stats
source: postgresql-source
---
kind: toolset
name: data
tools:
  - execute_sql
  - list_tables
  - list_views
  - list_schemas
  - list_triggers
  - list_indexes
  - list_sequences
  - list_stored_procedure
---
kind: toolset
name: monitor
tools:
  - list_query_stats
  - get_query_plan
  - list_database_stats
  - list_active_queries
  - long_running_transactions
  - list_locks
---
kind: toolset
name: health
tools:
  - list_top_bloated_tables
  - list_invalid_indexes
  - list_table_stats
  - get_column_cardinality
  - list_autovacuum_configurations
  - list_tablespaces
  - database_overview
  - list_pg_settings
---
kind: toolset
name: view-config
tools:
  - list_available_extensions
  - list_installed_extensions
  - list_memory_configurations
  - list_pg_settings
  - database_overview
---
kind: toolset
name: replication
tools:
  - replication_stats
  - list_replication_slots
  - list_publication_tables
  - list_roles
  - list_pg_settings
  - database_overview
