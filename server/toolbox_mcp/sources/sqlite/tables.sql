-- The bound value lists the views and virtual tables that cannot be opened, and would fail the query.
WITH relations AS MATERIALIZED (
    SELECT name, type FROM pragma_table_list
    WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'
      AND name NOT IN (SELECT value FROM json_each(?))
), foreign_keys AS MATERIALIZED (
    SELECT t.name AS owner, f."table" AS target,
           json_group_array(f."from" ORDER BY f.seq) AS members,
           json_group_array(f."to" ORDER BY f.seq) FILTER (WHERE f."to" IS NOT NULL) AS targets
    FROM relations t, pragma_foreign_key_list(t.name) f GROUP BY t.name, f.id
), keys AS MATERIALIZED (
    SELECT owner, json_group_array(json(item)) AS list FROM (
        SELECT t.name AS owner, json_array('primary', json_group_array(c.name ORDER BY c.pk)) AS item
        FROM relations t, pragma_table_info(t.name) c WHERE c.pk GROUP BY t.name
        UNION ALL
        SELECT t.name, json_array(iif(i."unique", 'unique', 'index'), json_group_array(c.name ORDER BY c.seqno))
        FROM relations t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
        WHERE NOT i.partial GROUP BY t.name, i.name
        UNION ALL
        SELECT f.owner, json_array('foreign', json(f.members), '', t.name, json(iif(
            f.targets <> '[]', f.targets,
            (SELECT json_group_array(name ORDER BY pk) FROM pragma_table_info(t.name) WHERE pk))))
        FROM foreign_keys f JOIN relations t ON t.name = f.target COLLATE NOCASE
    ) GROUP BY owner
)
SELECT '' AS schema_name,
       t.name AS table_name,
       iif(t.type = 'view', 'view', 'table') AS kind,
       NULL AS comment,
       NULL AS row_count,
       (SELECT json_group_array(json_array(c.name, lower(c.type), NOT c."notnull") ORDER BY c.cid)
        FROM pragma_table_xinfo(t.name) c WHERE c.hidden <> 1) AS columns,
       keys.list AS keys
FROM relations t LEFT JOIN keys ON keys.owner = t.name
