-- SPACE(0) stands for the empty string, which MariaDB's EMPTY_STRING_IS_NULL would read as NULL.
SELECT /*+ SET_VAR(group_concat_max_len = 16777216) */
    IF(DATABASE() IS NULL, MIN(in_schema), SPACE(0)) AS schema_name,
    MIN(of_table) AS table_name,
    IF(MAX(part = 'view'), 'view', 'table') AS kind,
    MIN(IF(part = 'table', item, NULL)) AS comment,
    CAST(MIN(IF(part = 'table', number, NULL)) AS SIGNED) AS row_count,
    CONCAT('[', GROUP_CONCAT(IF(part = 'column', item, NULL) ORDER BY number), ']') AS `columns`,
    CONCAT('[', GROUP_CONCAT(IF(part = 'key', item, NULL) ORDER BY item), ']') AS `keys`
FROM (
    SELECT CAST(table_schema AS CHAR) AS in_schema, CAST(table_name AS CHAR) AS of_table,
        IF(table_type = 'VIEW', 'view', 'table') AS part, table_rows AS number,
        CAST(table_comment AS CHAR) AS item
    FROM information_schema.tables WHERE table_schema = IFNULL(DATABASE(), table_schema)
    UNION ALL
    SELECT table_schema, table_name, 'column', ordinal_position, CAST(JSON_ARRAY(
        column_name, CAST(column_type AS CHAR), is_nullable = 'YES', NULLIF(column_comment, SPACE(0))) AS CHAR)
    FROM information_schema.columns
    WHERE table_schema = IFNULL(DATABASE(), table_schema) AND FIND_IN_SET('select', privileges)
    UNION ALL
    SELECT table_schema, table_name, 'key', 0, CONCAT(
        '["', CASE WHEN index_name = 'PRIMARY' THEN 'primary' WHEN MAX(non_unique) THEN 'index' ELSE 'unique' END,
        '",[', GROUP_CONCAT(IFNULL(JSON_QUOTE(column_name), 'null') ORDER BY seq_in_index), ']]')
    FROM information_schema.statistics
    WHERE table_schema = IFNULL(DATABASE(), table_schema) AND index_type IN ('BTREE', 'HASH')
    GROUP BY table_schema, table_name, CAST(CONCAT(table_schema, table_name) AS BINARY), index_name
    UNION ALL
    SELECT table_schema, table_name, 'key', 0, CONCAT(
        '["foreign",[', GROUP_CONCAT(JSON_QUOTE(column_name) ORDER BY ordinal_position), '],',
        JSON_QUOTE(IF(referenced_table_schema = DATABASE(), SPACE(0), referenced_table_schema)), ',',
        JSON_QUOTE(referenced_table_name), ',[',
        GROUP_CONCAT(JSON_QUOTE(referenced_column_name) ORDER BY ordinal_position), ']]')
    FROM information_schema.key_column_usage
    WHERE table_schema = IFNULL(DATABASE(), table_schema) AND referenced_table_name IS NOT NULL
    GROUP BY table_schema, table_name, CAST(CONCAT(table_schema, table_name) AS BINARY),
        constraint_name, referenced_table_schema, referenced_table_name
) parts
WHERE in_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
-- As bytes, since Items and items may both exist.
GROUP BY CAST(in_schema AS BINARY), CAST(of_table AS BINARY)
HAVING MAX(part = 'column')
