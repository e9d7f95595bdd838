description: Shows the kinds of statement that have taken the most time. It needs the performance schema.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means the current one.}
  - {name: connected_schema, type: string, default: "", description: The database to treat as the current one.}
  - {name: limit, type: integer, default: 10, description: The most rows to return.}
columns: [db, query, execution_count, total_latency_ms, average_latency_ms, max_latency_ms, total_rows_sent,
  total_rows_examined, full_table_scan_count, inefficient_index_used_count, last_executed]
requires:
  statement: SELECT 1 FROM DUAL WHERE @@performance_schema LIMIT 1
  otherwise: the performance schema is off; set performance_schema=ON and restart the database
# The timers count picoseconds.
statement: |
  SELECT schema_name AS db,
         digest_text AS query,
         count_star AS execution_count,
         ROUND(sum_timer_wait / 1e9, 3) AS total_latency_ms,
         ROUND(avg_timer_wait / 1e9, 3) AS average_latency_ms,
         ROUND(max_timer_wait / 1e9, 3) AS max_latency_ms,
         sum_rows_sent AS total_rows_sent,
         sum_rows_examined AS total_rows_examined,
         sum_no_index_used AS full_table_scan_count,
         sum_no_good_index_used AS inefficient_index_used_count,
         last_seen AS last_executed
  FROM performance_schema.events_statements_summary_by_digest
  WHERE schema_name = COALESCE(NULLIF(?, ''), NULLIF(?, ''), DATABASE(), schema_name)
  ORDER BY sum_timer_wait DESC
  LIMIT ?
