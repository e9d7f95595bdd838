SELECT 'main' AS schema_name,
       t.name AS table_name,
       t.type AS kind,
       (SELECT json_group_array(json_object(
                   'name', c.name, 'type', c.type, 'nullable', json(iif(c."notnull", 'false', 'true'))))
        FROM pragma_table_xinfo(t.name) c WHERE c.hidden <> 1) AS columns,
       (SELECT json_group_array(definition) FROM (
            SELECT 'PRIMARY KEY (' || group_concat(name) || ')' AS definition
            FROM (SELECT name FROM pragma_table_info(t.name) WHERE pk ORDER BY pk)
            UNION ALL
            SELECT 'FOREIGN KEY (' || group_concat("from") || ') REFERENCES ' || "table"
                   || ifnull('(' || group_concat("to") || ')', '')
            FROM pragma_foreign_key_list(t.name) GROUP BY id
        ) WHERE definition IS NOT NULL) AS keys
FROM sqlite_master t
WHERE t.type IN ('table', 'view') AND t.name NOT GLOB 'sqlite_*'
ORDER BY t.name
