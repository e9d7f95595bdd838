description: >-
  Estimates how many distinct values a table's columns hold, from the statistics of its last ANALYZE.
parameters:
  - name: schema_name
    type: string
    description: The table's schema.
    default: public
  - name: table_name
    type: string
    description: The table.
  - name: column_name
    type: string
    description: One column. Default all.
    required: false
columns: [column_name, estimated_cardinality]
statement: |
  SELECT s.attname AS column_name,
    -- A negative n_distinct is a share of the table's rows.
    round(max(CASE WHEN s.n_distinct < 0 THEN -s.n_distinct * c.reltuples ELSE s.n_distinct END))::bigint
      AS estimated_cardinality
  FROM pg_stats s
  JOIN pg_namespace n ON n.nspname = s.schemaname
  JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, s.tablename)
  WHERE s.schemaname = $1 AND s.tablename = $2 AND coalesce($3, '') IN ('', s.attname)
  GROUP BY 1 ORDER BY 2 DESC, 1
