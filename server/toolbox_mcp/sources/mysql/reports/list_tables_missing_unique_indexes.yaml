description: Lists tables that have neither a primary key nor a unique index.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means all.}
  - {name: limit, type: integer, default: 50, description: The most rows to return.}
bind: [table_schema, table_schema, limit]
columns: [table_schema, table_name]
# Grouped as bytes, since Items and items may both exist.
statement: |
  SELECT MIN(in_schema) AS table_schema, MIN(of_table) AS table_name
  FROM (
    SELECT CAST(table_schema AS CHAR) AS in_schema, CAST(table_name AS CHAR) AS of_table, 0 AS keyed
    FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
    UNION ALL
    SELECT table_schema, table_name, 1 FROM information_schema.statistics WHERE non_unique = 0
  ) parts
  WHERE in_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    AND (IFNULL(LENGTH(?), 0) = 0 OR in_schema = ?)
  GROUP BY CAST(in_schema AS BINARY), CAST(of_table AS BINARY)
  HAVING MAX(keyed) = 0
  ORDER BY 1, 2
  LIMIT ?
