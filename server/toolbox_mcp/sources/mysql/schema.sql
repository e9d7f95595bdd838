SELECT /*+ SET_VAR(group_concat_max_len = 1048576) */ CAST(JSON_OBJECT(
    'schema_name', t.table_schema,
    'table_name', t.table_name,
    'kind', IF(t.table_type = 'VIEW', 'view', 'table'),
    'comment', IF(t.table_type = 'VIEW', NULL, NULLIF(t.table_comment, '')),
    'columns', JSON_EXTRACT(CONCAT('[', c.items, ']'), '$'),
    'keys', JSON_EXTRACT(CONCAT('[', IFNULL(k.items, ''), ']'), '$')) AS CHAR)
FROM information_schema.tables t
JOIN (
    SELECT table_schema, table_name, GROUP_CONCAT(JSON_OBJECT(
        'name', column_name, 'type', column_type, 'nullable', is_nullable = 'YES',
        'comment', NULLIF(column_comment, '')) ORDER BY ordinal_position) AS items
    FROM information_schema.columns WHERE table_schema = IFNULL(DATABASE(), table_schema) GROUP BY 1, 2
) c USING (table_schema, table_name)
LEFT JOIN (
    SELECT table_schema, table_name, GROUP_CONCAT(JSON_QUOTE(definition) ORDER BY definition) AS items
    FROM (
        SELECT table_schema, table_name, CONCAT(
            CASE WHEN referenced_table_name IS NOT NULL THEN 'FOREIGN KEY'
                 WHEN constraint_name = 'PRIMARY' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END,
            ' (', GROUP_CONCAT(column_name ORDER BY ordinal_position), ')',
            IFNULL(CONCAT(' REFERENCES ', referenced_table_name, '(',
                          GROUP_CONCAT(referenced_column_name ORDER BY ordinal_position), ')'), '')
        ) AS definition
        FROM information_schema.key_column_usage WHERE table_schema = IFNULL(DATABASE(), table_schema)
        GROUP BY table_schema, table_name, constraint_name, referenced_table_name
    ) definitions GROUP BY 1, 2
) k USING (table_schema, table_name)
WHERE t.table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')
ORDER BY t.table_schema, t.table_name
