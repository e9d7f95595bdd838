description: Lists the extensions installed in this database.
columns: [name, version, schema, owner, description]
statement: |
  SELECT e.extname AS name, e.extversion AS version, n.nspname AS schema,
    pg_get_userbyid(e.extowner) AS owner, obj_description(e.oid, 'pg_extension') AS description
  FROM pg_extension e JOIN pg_namespace n ON n.oid = e.extnamespace
  ORDER BY 1
