description: Lists indexes with their definitions, sizes and use.
parameters:
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    required: false
  - name: table_name
    type: string
    description: Keep only those whose table contains this text.
    required: false
  - name: index_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: only_unused
    type: boolean
    description: Keep only indexes that were never scanned.
    default: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [schema_name, table_name, index_name, index_type, is_unique, is_primary, index_definition,
  index_size_bytes, index_scans, tuples_read, tuples_fetched, is_used]
statement: |
  SELECT s.schemaname AS schema_name, s.relname AS table_name, s.indexrelname AS index_name,
    m.amname AS index_type, i.indisunique AS is_unique, i.indisprimary AS is_primary,
    pg_get_indexdef(s.indexrelid) AS index_definition, pg_relation_size(s.indexrelid) AS index_size_bytes,
    s.idx_scan AS index_scans, s.idx_tup_read AS tuples_read, s.idx_tup_fetch AS tuples_fetched,
    s.idx_scan > 0 AS is_used
  FROM pg_stat_user_indexes s
  JOIN pg_index i USING (indexrelid)
  JOIN pg_class x ON x.oid = s.indexrelid
  JOIN pg_am m ON m.oid = x.relam
  WHERE s.schemaname ILIKE concat('%', $1::text, '%') AND s.relname ILIKE concat('%', $2::text, '%')
    AND s.indexrelname ILIKE concat('%', $3::text, '%') AND NOT ($4 AND s.idx_scan > 0)
  ORDER BY 1, 2, 3 LIMIT $5
