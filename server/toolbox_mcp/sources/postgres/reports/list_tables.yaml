description: Lists tables with their columns, constraints, indexes, triggers, owner and comment.
parameters:
  - name: table_names
    type: string
    description: Table names, separated by commas. Empty means every table.
    default: ""
  - name: output_format
    type: string
    description: Use simple for names only, or detailed for everything.
    default: detailed
    allowedValues: ["simple", "detailed"]
columns: [schema_name, object_name, object_details]
statement: |
  SELECT n.nspname AS schema_name, c.relname AS object_name,
    CASE WHEN $2 = 'simple' THEN json_build_object('name', c.relname) ELSE json_build_object(
      'schema_name', n.nspname,
      'object_name', c.relname,
      'object_type', CASE c.relkind WHEN 'p' THEN 'PARTITIONED TABLE' WHEN 'f' THEN 'FOREIGN TABLE'
        ELSE 'TABLE' END,
      'owner', pg_get_userbyid(c.relowner),
      'comment', obj_description(c.oid, 'pg_class'),
      'columns', ARRAY(
        SELECT json_build_object(
          'column_name', a.attname,
          'data_type', format_type(a.atttypid, a.atttypmod),
          'ordinal_position', a.attnum,
          'is_not_nullable', a.attnotnull,
          'column_default', pg_get_expr(d.adbin, d.adrelid),
          'column_comment', col_description(c.oid, a.attnum))
        FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum),
      'constraints', ARRAY(
        SELECT json_build_object(
          'constraint_name', k.conname,
          'constraint_type', CASE k.contype WHEN 'p' THEN 'PRIMARY KEY' WHEN 'f' THEN 'FOREIGN KEY'
            WHEN 'u' THEN 'UNIQUE' WHEN 'c' THEN 'CHECK' WHEN 'x' THEN 'EXCLUSION'
            WHEN 'n' THEN 'NOT NULL' ELSE 'TRIGGER' END,
          'constraint_definition', pg_get_constraintdef(k.oid),
          'constraint_columns', (
            SELECT json_agg(attname ORDER BY array_position(k.conkey, attnum))
            FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)),
          'foreign_key_referenced_table', nullif(k.confrelid, 0)::regclass,
          'foreign_key_referenced_columns', (
            SELECT json_agg(attname ORDER BY array_position(k.confkey, attnum))
            FROM pg_attribute WHERE attrelid = k.confrelid AND attnum = ANY (k.confkey)))
        FROM pg_constraint k WHERE k.conrelid = c.oid ORDER BY k.conname),
      'indexes', ARRAY(
        SELECT json_build_object(
          'index_name', x.relname,
          'index_definition', pg_get_indexdef(x.oid),
          'is_unique', i.indisunique,
          'is_primary', i.indisprimary,
          'index_method', m.amname,
          'index_columns', ARRAY(
            SELECT pg_get_indexdef(x.oid, place, true) FROM generate_series(1, i.indnatts) place))
        FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_am m ON m.oid = x.relam
        WHERE i.indrelid = c.oid ORDER BY x.relname),
      'triggers', ARRAY(
        SELECT json_build_object(
          'trigger_name', t.tgname,
          'trigger_definition', pg_get_triggerdef(t.oid),
          'trigger_enabled_state', t.tgenabled)
        FROM pg_trigger t WHERE t.tgrelid = c.oid AND NOT t.tgisinternal ORDER BY t.tgname))
    END AS object_details
  -- The planner takes any array to be short. Told of thousands of tables, it would spend seconds on JIT.
  FROM unnest(ARRAY(
    SELECT oid FROM pg_class WHERE relkind IN ('r', 'p', 'f')
      AND (coalesce($1, '') = '' OR relname = ANY (regexp_split_to_array(btrim($1), '\s*,\s*'))))) chosen (oid)
  JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE n.nspname !~ '^(pg_|information_schema$)'
  ORDER BY 1, 2
