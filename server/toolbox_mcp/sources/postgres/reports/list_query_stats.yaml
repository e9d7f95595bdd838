description: Lists the statements that took the most time in all. It needs the pg_stat_statements extension.
parameters:
  - name: database_name
    type: string
    description: Keep only those whose database contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [datname, query, calls, total_exec_time, min_exec_time, max_exec_time, mean_exec_time, rows,
  shared_blks_hit, shared_blks_read]
requires:
  statement: SELECT 1 FROM pg_catalog.pg_settings WHERE name = 'pg_stat_statements.max'
  otherwise: pg_stat_statements is not loaded; add it to shared_preload_libraries and restart the database
statement: |
  SELECT d.datname, s.query, s.calls, s.total_exec_time, s.min_exec_time, s.max_exec_time, s.mean_exec_time,
    s.rows, s.shared_blks_hit, s.shared_blks_read
  FROM pg_stat_statements s JOIN pg_database d ON d.oid = s.dbid
  WHERE d.datname ILIKE concat('%', $1::text, '%')
  ORDER BY s.total_exec_time DESC LIMIT $2
