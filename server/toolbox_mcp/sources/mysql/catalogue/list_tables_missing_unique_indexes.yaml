description: Lists tables that have neither a primary key nor a unique index.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means all.}
  - {name: limit, type: integer, default: 50, description: The most rows to return.}
bind: [table_schema, table_schema, limit]
columns: [table_schema, table_name]
statement: |
  SELECT t.table_schema AS table_schema, t.table_name AS table_name
  FROM information_schema.tables t
  LEFT JOIN (SELECT DISTINCT table_schema, table_name FROM information_schema.statistics WHERE non_unique = 0) u
    USING (table_schema, table_name)
  WHERE u.table_name IS NULL AND t.table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
    AND t.table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    AND (? = '' OR t.table_schema = ?)
  ORDER BY 1, 2
  LIMIT ?
