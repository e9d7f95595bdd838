description: Describes tables, with their columns, constraints, indexes and triggers.
parameters:
  - {name: table_names, type: string, default: "", description: "Names, separated by commas. Empty means all."}
  - {name: output_format, type: string, default: detailed, description: "simple gives only names; or detailed."}
bind: [output_format, table_names, table_names]
columns: [schema_name, object_name, object_details]
# Lists are built with GROUP_CONCAT, because MySQL's JSON_ARRAYAGG cannot be ordered.
# The join of checks is NATURAL, because MariaDB names a check within its table and MySQL within its schema.
statement: |
  SELECT /*+ SET_VAR(group_concat_max_len = 1048576) */
    t.table_schema AS schema_name,
    t.table_name AS object_name,
    CAST(IF(? = 'simple', JSON_OBJECT('name', t.table_name), JSON_OBJECT(
      'schema_name', t.table_schema,
      'object_name', t.table_name,
      'object_type', 'TABLE',
      'owner', NULL,
      'comment', t.table_comment,
      'columns', JSON_EXTRACT(CONCAT('[', IFNULL(c.items, ''), ']'), '$'),
      'constraints', JSON_EXTRACT(CONCAT('[', IFNULL(k.items, ''), ']'), '$'),
      'indexes', JSON_EXTRACT(CONCAT('[', IFNULL(i.items, ''), ']'), '$'),
      'triggers', JSON_EXTRACT(CONCAT('[', IFNULL(g.items, ''), ']'), '$')
    )) AS CHAR) AS object_details
  FROM information_schema.tables t
  LEFT JOIN (
    SELECT table_schema, table_name, GROUP_CONCAT(JSON_OBJECT(
      'column_name', column_name, 'data_type', column_type, 'ordinal_position', ordinal_position,
      'is_not_nullable', IF(is_nullable = 'NO', 1, 0), 'column_default', CAST(column_default AS CHAR),
      'column_comment', column_comment) ORDER BY ordinal_position) AS items
    FROM information_schema.columns
    WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    GROUP BY 1, 2
  ) c USING (table_schema, table_name)
  LEFT JOIN (
    SELECT table_schema, table_name, GROUP_CONCAT(item ORDER BY constraint_name) AS items
    FROM (
      SELECT table_schema, table_name, constraint_name, JSON_OBJECT(
        'constraint_name', constraint_name,
        'constraint_type', CASE WHEN referenced_table_name IS NOT NULL THEN 'FOREIGN KEY'
                                WHEN constraint_name = 'PRIMARY' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
        'constraint_definition', '',
        'constraint_columns',
          JSON_EXTRACT(CONCAT('[', GROUP_CONCAT(JSON_QUOTE(column_name) ORDER BY ordinal_position), ']'), '$'),
        'foreign_key_referenced_table', referenced_table_name,
        'foreign_key_referenced_columns', JSON_EXTRACT(
          CONCAT('[', GROUP_CONCAT(JSON_QUOTE(referenced_column_name) ORDER BY ordinal_position), ']'), '$')
      ) AS item
      FROM information_schema.key_column_usage
      GROUP BY table_schema, table_name, constraint_name, referenced_table_name
      UNION ALL
      SELECT table_schema, table_name, constraint_name, JSON_OBJECT(
        'constraint_name', constraint_name, 'constraint_type', 'CHECK', 'constraint_definition', check_clause,
        'constraint_columns', JSON_ARRAY(), 'foreign_key_referenced_table', NULL,
        'foreign_key_referenced_columns', NULL)
      FROM information_schema.table_constraints NATURAL JOIN information_schema.check_constraints
      WHERE constraint_type = 'CHECK'
    ) each_constraint GROUP BY 1, 2
  ) k USING (table_schema, table_name)
  LEFT JOIN (
    SELECT table_schema, table_name, GROUP_CONCAT(item ORDER BY index_name) AS items
    FROM (
      SELECT table_schema, table_name, index_name, JSON_OBJECT(
        'index_name', index_name,
        'is_unique', IF(MIN(non_unique) = 0, 1, 0),
        'is_primary', IF(index_name = 'PRIMARY', 1, 0),
        'index_columns',
          JSON_EXTRACT(CONCAT('[', GROUP_CONCAT(JSON_QUOTE(column_name) ORDER BY seq_in_index), ']'), '$')
      ) AS item
      FROM information_schema.statistics GROUP BY table_schema, table_name, index_name
    ) each_index GROUP BY 1, 2
  ) i USING (table_schema, table_name)
  LEFT JOIN (
    SELECT event_object_schema AS table_schema, event_object_table AS table_name, GROUP_CONCAT(JSON_OBJECT(
      'trigger_name', trigger_name, 'trigger_definition', action_statement) ORDER BY trigger_name) AS items
    FROM information_schema.triggers GROUP BY 1, 2
  ) g USING (table_schema, table_name)
  WHERE t.table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
    AND t.table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
    AND (? = '' OR FIND_IN_SET(t.table_name, REPLACE(?, ', ', ',')))
  ORDER BY 1, 2
