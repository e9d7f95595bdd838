description: Lists views, materialized or not, with their owners and definitions.
parameters:
  - name: view_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [schema_name, view_name, owner_name, definition]
statement: |
  SELECT schemaname AS schema_name, viewname AS view_name, viewowner AS owner_name, definition
  FROM (SELECT schemaname, viewname, viewowner, definition FROM pg_views
    UNION ALL SELECT schemaname, matviewname, matviewowner, definition FROM pg_matviews) views
  WHERE schemaname !~ '^(pg_|information_schema$)'
    AND viewname ILIKE concat('%', $1::text, '%') AND schemaname ILIKE concat('%', $2::text, '%')
  ORDER BY 1, 2 LIMIT $3
