WITH relations AS (
    SELECT table_oid, 'table' AS kind, comment, estimated_size FROM duckdb_tables()
    UNION ALL
    SELECT view_oid, 'view', comment, NULL FROM duckdb_views() WHERE NOT internal
), keys AS (
    SELECT table_oid, list(item ORDER BY item) AS list FROM (
        SELECT table_oid, json_array(
            lower(split_part(constraint_type, ' ', 1)), constraint_column_names,
            schema_name, referenced_table, referenced_column_names) AS item
        FROM duckdb_constraints() WHERE constraint_type IN ('PRIMARY KEY', 'UNIQUE', 'FOREIGN KEY')
        UNION ALL
        -- An index's members are given only as SQL. One that is no column's name counts as an expression.
        SELECT table_oid, json_array(
            if(is_unique, 'unique', 'index'), [trim(member, '"') FOR member IN TRY_CAST(expressions AS VARCHAR[])])
        FROM duckdb_indexes() WHERE TRY_CAST(expressions AS VARCHAR[]) IS NOT NULL
    ) GROUP BY table_oid
)
SELECT c.schema_name,
       c.table_name,
       r.kind,
       any_value(r.comment) AS comment,
       any_value(r.estimated_size) AS row_count,
       to_json(list(json_array(c.column_name, c.data_type, c.is_nullable, c.comment) ORDER BY c.column_index))::VARCHAR AS columns,
       to_json(any_value(k.list))::VARCHAR AS keys
FROM duckdb_columns() c JOIN relations r USING (table_oid) LEFT JOIN keys k USING (table_oid)
WHERE c.database_name = current_database()
GROUP BY c.schema_name, c.table_name, r.kind
