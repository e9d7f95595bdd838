WITH RECURSIVE readable AS MATERIALIZED (
    SELECT c.oid, n.nspname, c.relname, c.relkind,
           CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid END AS root
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
      AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT')
), heirs AS MATERIALIZED (
    -- A table that inherits from one other and adds no column is a partition in all but name.
    SELECT inhrelid AS oid, min(inhparent::bigint)::oid AS parent
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE c.relkind IN ('r', 'f') AND NOT c.relispartition AND NOT EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = inhrelid AND attnum > 0 AND NOT attisdropped AND attinhcount = 0)
    GROUP BY inhrelid HAVING count(*) = 1
), shown AS MATERIALIZED (
    -- A part stays in view if it lets the login read a column that the whole does not.
    SELECT r.* FROM readable r
    LEFT JOIN heirs h USING (oid)
    LEFT JOIN readable whole ON whole.oid = coalesce(r.root, h.parent) AND whole.oid <> r.oid
    WHERE whole.oid IS NULL OR NOT has_table_privilege(whole.oid, 'SELECT') AND EXISTS (
        SELECT FROM pg_attribute a WHERE a.attrelid = r.oid AND a.attnum > 0 AND NOT a.attisdropped
          AND has_column_privilege(r.oid, a.attnum, 'SELECT')
          AND a.attname NOT IN (SELECT attname FROM pg_attribute
                                WHERE attrelid = whole.oid AND has_column_privilege(whole.oid, attnum, 'SELECT')))
), lineage AS (
    SELECT parent AS whole, oid FROM heirs
    UNION ALL SELECT l.whole, h.oid FROM lineage l JOIN heirs h ON h.parent = l.oid
), parts AS MATERIALIZED (
    -- Each table with itself and its partitions, whose rows and references count as its own.
    SELECT oid AS whole, oid FROM shown
    UNION SELECT pg_partition_root(oid)::oid, oid FROM pg_class WHERE relispartition AND relkind IN ('r', 'f')
    UNION SELECT whole, oid FROM lineage
), counts AS (
    -- Before version 14, a table that was never analyzed has 0 rows in 0 pages.
    SELECT whole, sum(c.reltuples::float8)::bigint AS row_count
    FROM parts JOIN pg_class c USING (oid)
    WHERE c.relkind <> 'p' AND c.reltuples >= 0 AND c.relpages > 0 GROUP BY whole
), labels AS (
    SELECT t.oid, t.typarray, json_agg(e.enumlabel ORDER BY e.enumsortorder) AS list
    FROM pg_enum e JOIN pg_type t ON t.oid = e.enumtypid GROUP BY t.oid, t.typarray
), columns AS (
    SELECT s.oid, json_agg(json_build_array(
        a.attname, format_type(a.atttypid, a.atttypmod), NOT (a.attnotnull OR t.typnotnull), d.description,
        coalesce(own.list, base.list, element.list),
        format_type(nullif(t.typbasetype, 0), t.typtypmod)) ORDER BY a.attnum) AS list
    FROM shown s
    JOIN pg_attribute a ON a.attrelid = s.oid AND a.attnum > 0 AND NOT a.attisdropped
    JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_description d ON (d.objoid, d.classoid, d.objsubid) = (s.oid, 'pg_class'::regclass, a.attnum)
    LEFT JOIN labels own ON own.oid = t.oid
    LEFT JOIN labels base ON base.oid = t.typbasetype
    LEFT JOIN labels element ON element.typarray = t.oid
    WHERE has_column_privilege(s.oid, a.attnum, 'SELECT')
    GROUP BY s.oid
), numbered AS (
    SELECT s.oid AS whole, s.oid, (i.indkey::int2[])[0:i.indnkeyatts - 1] AS members,
           -- A query also returns the rows of tables that inherit, which may repeat the parent's keys.
           CASE WHEN s.relkind = 'r' AND s.oid IN (SELECT inhparent FROM pg_inherits) THEN 'index'
                WHEN i.indisprimary THEN 'primary' WHEN i.indisunique THEN 'unique' ELSE 'index' END AS kind,
           NULL::oid AS target, NULL::int2[] AS targets
    FROM shown s JOIN pg_index i ON i.indrelid = s.oid AND i.indisvalid AND i.indpred IS NULL
    UNION ALL
    SELECT p.whole, p.oid, k.conkey, 'foreign', k.confrelid, k.confkey
    FROM parts p JOIN pg_constraint k ON k.conrelid = p.oid AND k.contype = 'f'
), keys AS (
    SELECT k.whole, jsonb_agg(DISTINCT jsonb_build_array(
        k.kind,
        ARRAY(SELECT (pg_identify_object_as_address('pg_class'::regclass, k.oid, nullif(n, 0))).object_names[3]
              FROM unnest(k.members) n),
        t.nspname, t.relname,
        ARRAY(SELECT (pg_identify_object_as_address('pg_class'::regclass, k.target, n)).object_names[3]
              FROM unnest(k.targets) n))) AS list
    FROM numbered k LEFT JOIN shown t ON t.oid = k.target
    GROUP BY k.whole
)
SELECT s.nspname AS schema_name,
       s.relname AS table_name,
       CASE WHEN s.relkind IN ('v', 'm') THEN 'view' ELSE 'table' END AS kind,
       obj_description(s.oid, 'pg_class') AS comment,
       -- The estimate counts rows that a policy hides.
       CASE WHEN NOT row_security_active(s.oid) THEN counts.row_count END AS row_count,
       columns.list AS columns,
       keys.list AS keys
FROM shown s
JOIN columns USING (oid)
LEFT JOIN counts ON counts.whole = s.oid
LEFT JOIN keys ON keys.whole = s.oid
