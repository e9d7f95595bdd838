-- A changed row of a catalog has a newer xmin, so their sum moves. Temporary objects are left out.
-- age() is the cheapest way to make a number of an xmin. The rows that initdb made have the greatest age.
-- TRUNCATE and REFRESH rewrite a row of pg_class, which therefore counts by its content.
WITH passing_schemas AS (
    SELECT oid FROM pg_catalog.pg_namespace WHERE nspname ~ '^pg_(toast_)?temp_'
), passing AS (
    SELECT oid FROM pg_catalog.pg_class WHERE relpersistence = 't'
), versions AS (
    SELECT xmin FROM pg_catalog.pg_namespace WHERE oid NOT IN (TABLE passing_schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_attribute
        WHERE attnum > 0 AND attrelid >= 16384 AND attrelid NOT IN (TABLE passing)
    UNION ALL SELECT xmin FROM pg_catalog.pg_attrdef WHERE adrelid NOT IN (TABLE passing)
    UNION ALL SELECT xmin FROM pg_catalog.pg_rewrite WHERE ev_class NOT IN (TABLE passing)
    UNION ALL SELECT xmin FROM pg_catalog.pg_trigger WHERE tgrelid NOT IN (TABLE passing)
    UNION ALL SELECT xmin FROM pg_catalog.pg_proc WHERE pronamespace NOT IN (TABLE passing_schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_type WHERE typnamespace NOT IN (TABLE passing_schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_constraint WHERE connamespace NOT IN (TABLE passing_schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_description WHERE objoid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_enum
    UNION ALL SELECT xmin FROM pg_catalog.pg_operator
    UNION ALL SELECT xmin FROM pg_catalog.pg_cast
    UNION ALL SELECT xmin FROM pg_catalog.pg_policy
    UNION ALL SELECT xmin FROM pg_catalog.pg_auth_members
    UNION ALL SELECT xmin FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()
)
SELECT (SELECT pg_catalog.sum(
            pg_catalog.hashnameextended(relname, pg_catalog.hashoidextended(relnamespace,
                pg_catalog.hashoidextended(relowner, oid::int8 * 8 + relforcerowsecurity::int * 4
                                                     + relispopulated::int * 2 + relrowsecurity::int)))
            # coalesce(pg_catalog.hash_array_extended(relacl, oid::int8), 0))
        FROM pg_catalog.pg_class WHERE relpersistence <> 't'),
       (SELECT pg_catalog.sum(
            (SELECT pg_catalog.age('3'::xid)::int8) - nullif(pg_catalog.age(xmin), 2147483647)) FROM versions),
       (SELECT pg_catalog.hashtext(r::text) FROM pg_catalog.pg_roles r WHERE rolname = current_user),
       pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('default_transaction_read_only'),
       pg_catalog.current_setting('pg_stat_statements.max', true) IS NULL
