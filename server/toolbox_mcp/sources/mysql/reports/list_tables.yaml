description: Describes tables, with their columns, constraints, indexes and triggers.
parameters:
  - {name: table_names, type: string, default: "", description: "Names, separated by commas. Empty means all."}
  - {name: output_format, type: string, default: detailed, description: "simple gives only names; or detailed."}
bind: [
  output_format, table_names, table_names,
  output_format, table_names, table_names,
  output_format, table_names, table_names,
  output_format, table_names, table_names,
  output_format, table_names, table_names,
  output_format, table_names, table_names,
]
columns: [schema_name, object_name, object_details]
# MariaDB opens every table that a branch does not filter out by name, and has no index to join them with.
# So each branch has the filter, and their rows are grouped, as bytes since Items and items may both exist.
# Lists are built with GROUP_CONCAT, because MySQL's JSON_ARRAYAGG cannot be ordered.
# MariaDB names a check's table; on MySQL only table_constraints does, and merged that join is quadratic.
statement: |
  SELECT /*+ SET_VAR(group_concat_max_len = 1048576) */
    MIN(in_schema) AS schema_name,
    MIN(of_table) AS object_name,
    CAST(IF(? = 'simple', JSON_OBJECT('name', MIN(of_table)), JSON_OBJECT(
      'schema_name', MIN(in_schema),
      'object_name', MIN(of_table),
      'object_type', 'TABLE',
      'owner', NULL,
      'comment', MIN(IF(part = 'table', item, NULL)),
      'columns', JSON_EXTRACT(CONCAT('[', IFNULL(
        GROUP_CONCAT(IF(part = 'column', item, NULL) ORDER BY place), SPACE(0)), ']'), '$'),
      'constraints', JSON_EXTRACT(CONCAT('[', IFNULL(
        GROUP_CONCAT(IF(part = 'constraint', item, NULL) ORDER BY place), SPACE(0)), ']'), '$'),
      'indexes', JSON_EXTRACT(CONCAT('[', IFNULL(
        GROUP_CONCAT(IF(part = 'index', item, NULL) ORDER BY place), SPACE(0)), ']'), '$'),
      'triggers', JSON_EXTRACT(CONCAT('[', IFNULL(
        GROUP_CONCAT(IF(part = 'trigger', item, NULL) ORDER BY place), SPACE(0)), ']'), '$')
    )) AS CHAR) AS object_details
  FROM (
    SELECT CAST(table_schema AS CHAR) AS in_schema, CAST(table_name AS CHAR) AS of_table, 'table' AS part,
      CAST(SPACE(0) AS CHAR) AS place, CAST(table_comment AS CHAR) AS item
    FROM information_schema.tables
    WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')
      AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(table_name, REPLACE(?, ', ', ',')))
    UNION ALL
    SELECT table_schema, table_name, 'column', LPAD(ordinal_position, 5, '0'), JSON_OBJECT(
      'column_name', column_name, 'data_type', column_type, 'ordinal_position', ordinal_position,
      'is_not_nullable', IF(is_nullable = 'NO', 1, 0), 'column_default', CAST(column_default AS CHAR),
      'column_comment', column_comment)
    FROM information_schema.columns
    WHERE ? <> 'simple' AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(table_name, REPLACE(?, ', ', ',')))
    UNION ALL
    SELECT table_schema, table_name, 'constraint', CAST(constraint_name AS CHAR), JSON_OBJECT(
      'constraint_name', constraint_name,
      'constraint_type', CASE WHEN referenced_table_name IS NOT NULL THEN 'FOREIGN KEY'
                              WHEN constraint_name = 'PRIMARY' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
      'constraint_definition', SPACE(0),
      'constraint_columns',
        JSON_EXTRACT(CONCAT('[', GROUP_CONCAT(JSON_QUOTE(column_name) ORDER BY ordinal_position), ']'), '$'),
      'foreign_key_referenced_table', referenced_table_name,
      'foreign_key_referenced_columns', JSON_EXTRACT(
        CONCAT('[', GROUP_CONCAT(JSON_QUOTE(referenced_column_name) ORDER BY ordinal_position), ']'), '$'))
    FROM information_schema.key_column_usage
    WHERE ? <> 'simple' AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(table_name, REPLACE(?, ', ', ',')))
    GROUP BY table_schema, table_name, CAST(CONCAT(table_schema, table_name) AS BINARY),
      constraint_name, referenced_table_name
    UNION ALL
    SELECT /*+ NO_MERGE(c, t) */ constraint_schema, table_name, 'constraint', CAST(constraint_name AS CHAR), JSON_OBJECT(
      'constraint_name', constraint_name, 'constraint_type', 'CHECK', 'constraint_definition', check_clause,
      'constraint_columns', JSON_ARRAY(), 'foreign_key_referenced_table', NULL,
      'foreign_key_referenced_columns', NULL)
    FROM information_schema.check_constraints c /*!80016 NATURAL JOIN information_schema.table_constraints t */
    WHERE ? <> 'simple' AND constraint_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(table_name, REPLACE(?, ', ', ','))) /*!80016 AND constraint_type = 'CHECK' */
    UNION ALL
    SELECT table_schema, table_name, 'index', CAST(index_name AS CHAR), JSON_OBJECT(
      'index_name', index_name,
      'is_unique', IF(MIN(non_unique) = 0, 1, 0),
      'is_primary', IF(index_name = 'PRIMARY', 1, 0),
      'index_columns',
        JSON_EXTRACT(CONCAT('[', GROUP_CONCAT(JSON_QUOTE(column_name) ORDER BY seq_in_index), ']'), '$'))
    FROM information_schema.statistics
    WHERE ? <> 'simple' AND table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(table_name, REPLACE(?, ', ', ',')))
    GROUP BY table_schema, table_name, CAST(CONCAT(table_schema, table_name) AS BINARY), index_name
    UNION ALL
    SELECT event_object_schema, event_object_table, 'trigger', CAST(trigger_name AS CHAR), JSON_OBJECT(
      'trigger_name', trigger_name, 'trigger_definition', action_statement)
    FROM information_schema.triggers
    WHERE ? <> 'simple' AND event_object_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
      AND (IFNULL(LENGTH(?), 0) = 0 OR FIND_IN_SET(event_object_table, REPLACE(?, ', ', ',')))
  ) parts
  GROUP BY CAST(in_schema AS BINARY), CAST(of_table AS BINARY)
  HAVING MAX(part = 'table')
  ORDER BY 1, 2
