description: Lists triggers, with when each fires and what it calls.
parameters:
  - name: trigger_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    required: false
  - name: table_name
    type: string
    description: Keep only those whose table contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [trigger_name, schema_name, table_name, status, timing, events, activation_level, function_name,
  definition]
statement: |
  SELECT t.tgname AS trigger_name, n.nspname AS schema_name, c.relname AS table_name,
    CASE t.tgenabled WHEN 'D' THEN 'DISABLED' WHEN 'R' THEN 'REPLICA' WHEN 'A' THEN 'ALWAYS'
      ELSE 'ENABLED' END AS status,
    CASE t.tgtype & 66 WHEN 2 THEN 'BEFORE' WHEN 64 THEN 'INSTEAD OF' ELSE 'AFTER' END AS timing,
    (SELECT string_agg(event, ', ')
     FROM (VALUES (4, 'INSERT'), (16, 'UPDATE'), (8, 'DELETE'), (32, 'TRUNCATE')) AS flags(flag, event)
     WHERE t.tgtype & flag <> 0) AS events,
    CASE t.tgtype & 1 WHEN 1 THEN 'ROW' ELSE 'STATEMENT' END AS activation_level,
    p.proname AS function_name, pg_get_triggerdef(t.oid) AS definition
  FROM pg_trigger t
  JOIN pg_class c ON c.oid = t.tgrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_proc p ON p.oid = t.tgfoid
  WHERE NOT t.tgisinternal AND t.tgname ILIKE concat('%', $1::text, '%')
    AND n.nspname ILIKE concat('%', $2::text, '%') AND c.relname ILIKE concat('%', $3::text, '%')
  ORDER BY 2, 3, 1 LIMIT $4
