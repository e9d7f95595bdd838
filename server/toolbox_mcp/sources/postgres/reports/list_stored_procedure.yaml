description: Lists stored procedures with their definitions.
parameters:
  - name: role_name
    type: string
    description: Keep only those whose owner contains this text.
    required: false
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 20
    minValue: 0
columns: [schema_name, name, owner, language, definition, description]
shape: array
statement: |
  SELECT n.nspname AS schema_name, p.proname AS name, pg_get_userbyid(p.proowner) AS owner,
    l.lanname AS language, pg_get_functiondef(p.oid) AS definition,
    obj_description(p.oid, 'pg_proc') AS description
  FROM pg_proc p
  JOIN pg_namespace n ON n.oid = p.pronamespace
  JOIN pg_language l ON l.oid = p.prolang
  WHERE p.prokind = 'p' AND pg_get_userbyid(p.proowner) ILIKE concat('%', $1::text, '%')
    AND n.nspname ILIKE concat('%', $2::text, '%')
  ORDER BY 1, 2 LIMIT $3
