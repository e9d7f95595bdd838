description: Shows each table's size, rows and I/O since the server started. It needs the performance schema.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means the current one.}
  - {name: table_name, type: string, default: "", description: Only this table. Empty means all.}
  - name: sort_by
    type: string
    default: ""
    description: row_count, rows_fetched, rows_inserted, rows_updated or rows_deleted. Empty sorts by latency.
  - {name: connected_schema, type: string, default: "", description: The database to treat as the current one.}
  - {name: limit, type: integer, default: 10, description: The most rows to return.}
bind: [table_schema, connected_schema, table_name, table_name, sort_by, limit]
columns: [table_schema, table_name, size_MB, row_count, total_latency_secs, rows_fetched, rows_inserted,
  rows_updated, rows_deleted, io_reads, io_read_latency, io_writes, io_write_latency, io_misc_requests,
  io_misc_latency]
requires:
  statement: SELECT 1 FROM DUAL WHERE @@performance_schema LIMIT 1
  otherwise: the performance schema is off; set performance_schema=ON and restart the database
# The timers count picoseconds.
statement: |
  SELECT t.table_schema AS table_schema,
         t.table_name AS table_name,
         ROUND((t.data_length + t.index_length) / 1048576, 2) AS size_MB,
         t.table_rows AS row_count,
         ROUND(w.sum_timer_wait / 1e12, 6) AS total_latency_secs,
         w.count_fetch AS rows_fetched,
         w.count_insert AS rows_inserted,
         w.count_update AS rows_updated,
         w.count_delete AS rows_deleted,
         f.read_count AS io_reads,
         f.read_seconds AS io_read_latency,
         f.write_count AS io_writes,
         f.write_seconds AS io_write_latency,
         f.misc_count AS io_misc_requests,
         f.misc_seconds AS io_misc_latency
  FROM information_schema.tables t
  LEFT JOIN performance_schema.table_io_waits_summary_by_table w
    ON w.object_schema = CAST(t.table_schema AS BINARY) AND w.object_name = CAST(t.table_name AS BINARY)
  LEFT JOIN (
    SELECT SUBSTRING_INDEX(SUBSTRING_INDEX(SUBSTRING_INDEX(file_name, '/', -2), '.', 1), '#', 1) AS path,
           CAST(SUM(count_read) AS UNSIGNED) AS read_count, ROUND(SUM(sum_timer_read) / 1e12, 6) AS read_seconds,
           CAST(SUM(count_write) AS UNSIGNED) AS write_count, ROUND(SUM(sum_timer_write) / 1e12, 6) AS write_seconds,
           CAST(SUM(count_misc) AS UNSIGNED) AS misc_count, ROUND(SUM(sum_timer_misc) / 1e12, 6) AS misc_seconds
    FROM performance_schema.file_summary_by_instance GROUP BY 1
  ) f ON f.path = CAST(CONCAT(t.table_schema, '/', t.table_name) AS BINARY)
  WHERE t.table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
    AND t.table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    AND t.table_schema = COALESCE(NULLIF(?, ''), NULLIF(?, ''), DATABASE(), t.table_schema)
    AND (IFNULL(LENGTH(?), 0) = 0 OR t.table_name = ?)
  ORDER BY CASE ? WHEN 'row_count' THEN t.table_rows WHEN 'rows_fetched' THEN w.count_fetch
                  WHEN 'rows_inserted' THEN w.count_insert WHEN 'rows_updated' THEN w.count_update
                  WHEN 'rows_deleted' THEN w.count_delete ELSE w.sum_timer_wait END DESC, 1, 2
  LIMIT ?
