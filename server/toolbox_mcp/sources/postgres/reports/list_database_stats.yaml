description: >-
  Shows each database's size, cache hits, transactions, row activity, temporary files and conflicts.
parameters:
  - name: database_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: include_templates
    type: boolean
    description: Also list template databases.
    default: false
  - name: database_owner
    type: string
    description: Keep only those whose owner contains this text.
    required: false
  - name: default_tablespace
    type: string
    description: Keep only those whose default tablespace contains this text.
    required: false
  - name: order_by
    type: string
    description: Use size or commit to put the largest first. Default by name.
    required: false
    allowedValues: ["", "size", "commit"]
  - name: limit
    type: integer
    description: The most rows to return.
    default: 10
    minValue: 0
columns: [database_name, is_connectable, database_owner, default_tablespace, cache_hit_ratio_percent,
  blocks_read_from_disk, blocks_hit_in_cache, xact_commit, xact_rollback, rollback_ratio_percent,
  rows_returned_by_queries, rows_fetched_by_scans, tup_inserted, tup_updated, tup_deleted, temp_files,
  temp_size_bytes, conflicts, deadlocks, active_connections, statistics_last_reset, database_size_bytes]
statement: |
  SELECT d.datname AS database_name, d.datallowconn AS is_connectable,
    pg_get_userbyid(d.datdba) AS database_owner, t.spcname AS default_tablespace,
    round(100.0 * s.blks_hit / greatest(s.blks_hit + s.blks_read, 1), 2) AS cache_hit_ratio_percent,
    s.blks_read AS blocks_read_from_disk, s.blks_hit AS blocks_hit_in_cache, s.xact_commit, s.xact_rollback,
    round(100.0 * s.xact_rollback / greatest(s.xact_commit + s.xact_rollback, 1), 2) AS rollback_ratio_percent,
    s.tup_returned AS rows_returned_by_queries, s.tup_fetched AS rows_fetched_by_scans,
    s.tup_inserted, s.tup_updated, s.tup_deleted, s.temp_files, s.temp_bytes AS temp_size_bytes,
    s.conflicts, s.deadlocks, s.numbackends AS active_connections, s.stats_reset AS statistics_last_reset,
    size.bytes AS database_size_bytes
  FROM pg_database d
  JOIN pg_stat_database s ON s.datid = d.oid
  JOIN pg_tablespace t ON t.oid = d.dattablespace
  LEFT JOIN LATERAL (
    SELECT pg_database_size(d.oid) AS bytes WHERE has_database_privilege(d.oid, 'CONNECT') OFFSET 0
  ) size ON true
  WHERE d.datname ILIKE concat('%', $1::text, '%') AND ($2 OR NOT d.datistemplate)
    AND pg_get_userbyid(d.datdba) ILIKE concat('%', $3::text, '%')
    AND t.spcname ILIKE concat('%', $4::text, '%')
  ORDER BY CASE $5::text WHEN 'size' THEN size.bytes WHEN 'commit' THEN s.xact_commit END DESC NULLS LAST, 1
  LIMIT $6
