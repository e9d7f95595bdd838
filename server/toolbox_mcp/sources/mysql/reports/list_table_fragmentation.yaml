description: Lists tables with allocated space that they do not use, worst first.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means all.}
  - {name: table_name, type: string, default: "", description: Only this table. Empty means all.}
  - {name: data_free_threshold_bytes, type: integer, default: 1, description: Only tables with this much unused.}
  - {name: limit, type: integer, default: 10, description: The most rows to return.}
bind: [table_schema, table_schema, table_name, table_name, data_free_threshold_bytes, limit]
columns: [TABLE_SCHEMA, TABLE_NAME, data_size, index_size, data_free, fragmentation_percentage]
statement: |
  SELECT t.table_schema AS TABLE_SCHEMA,
         t.table_name AS TABLE_NAME,
         t.data_length AS data_size,
         t.index_length AS index_size,
         t.data_free AS data_free,
         ROUND(100 * t.data_free / NULLIF(t.data_length + t.index_length, 0), 2) AS fragmentation_percentage
  FROM information_schema.tables t
  WHERE t.table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    AND (IFNULL(LENGTH(?), 0) = 0 OR t.table_schema = ?) AND (? = '' OR t.table_name = ?) AND t.data_free >= ?
  ORDER BY fragmentation_percentage DESC, 1, 2
  LIMIT ?
