description: Lists schemas with their owners, grants, and counts of tables, views and functions.
parameters:
  - name: schema_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: owner
    type: string
    description: Keep only those whose owner contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 10
    minValue: 0
columns: [schema_name, owner, grants, tables, views, functions]
statement: |
  SELECT n.nspname AS schema_name, pg_get_userbyid(n.nspowner) AS owner,
    (SELECT coalesce(json_object_agg(grantee, rights), '{}') FROM (
      SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE pg_get_userbyid(grantee) END AS grantee,
        array_agg(DISTINCT privilege_type) AS rights
      FROM aclexplode(n.nspacl) GROUP BY 1) granted) AS grants,
    (SELECT count(*) FROM pg_class WHERE relnamespace = n.oid AND relkind IN ('r', 'p')) AS tables,
    (SELECT count(*) FROM pg_class WHERE relnamespace = n.oid AND relkind IN ('v', 'm')) AS views,
    (SELECT count(*) FROM pg_proc WHERE pronamespace = n.oid) AS functions
  FROM pg_namespace n
  WHERE n.nspname !~ '^(pg_|information_schema$)' AND n.nspname ILIKE concat('%', $1::text, '%')
    AND pg_get_userbyid(n.nspowner) ILIKE concat('%', $2::text, '%')
  ORDER BY 1 LIMIT $3
