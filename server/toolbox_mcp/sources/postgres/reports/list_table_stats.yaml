description: Shows each table's size, scans, live and dead rows, changes, and last vacuum.
parameters:
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    default: public
  - name: table_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: owner
    type: string
    description: Keep only those whose owner contains this text.
    required: false
  - name: sort_by
    type: string
    description: Use size, dead_rows, seq_scan or idx_scan to put the largest first. Default seq_scan.
    required: false
    allowedValues: ["", "size", "dead_rows", "seq_scan", "idx_scan"]
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [schema_name, table_name, owner, total_size_bytes, seq_scan, idx_scan, idx_scan_ratio_percent,
  live_rows, dead_rows, dead_row_ratio_percent, n_tup_ins, n_tup_upd, n_tup_del, last_vacuum,
  last_autovacuum, last_autoanalyze]
statement: |
  SELECT s.schemaname AS schema_name, s.relname AS table_name, pg_get_userbyid(c.relowner) AS owner,
    pg_total_relation_size(s.relid) AS total_size_bytes, s.seq_scan, s.idx_scan,
    round(100.0 * coalesce(s.idx_scan, 0) / greatest(s.seq_scan + s.idx_scan, 1), 2) AS idx_scan_ratio_percent,
    s.n_live_tup AS live_rows, s.n_dead_tup AS dead_rows,
    round(100.0 * s.n_dead_tup / greatest(s.n_live_tup + s.n_dead_tup, 1), 2) AS dead_row_ratio_percent,
    s.n_tup_ins, s.n_tup_upd, s.n_tup_del, s.last_vacuum, s.last_autovacuum, s.last_autoanalyze
  FROM pg_stat_all_tables s JOIN pg_class c ON c.oid = s.relid
  WHERE s.schemaname ILIKE concat('%', $1::text, '%') AND s.relname ILIKE concat('%', $2::text, '%')
    AND pg_get_userbyid(c.relowner) ILIKE concat('%', $3::text, '%')
  ORDER BY CASE $4::text WHEN 'size' THEN pg_total_relation_size(s.relid) WHEN 'dead_rows' THEN s.n_dead_tup
    WHEN 'idx_scan' THEN s.idx_scan ELSE s.seq_scan END DESC NULLS LAST, 1, 2
  LIMIT $5
