-- A changed row of a catalog has a newer xmin, so each sum moves. Temporary objects are left out.
-- TRUNCATE and REFRESH rewrite a row of pg_class, which therefore counts by its content.
WITH lasting AS (
    SELECT oid, pg_catalog.hashtext(
        (oid, relname, relnamespace, relowner, relacl, relispopulated, relrowsecurity)::text) AS content
    FROM pg_catalog.pg_class WHERE relpersistence <> 't'
), schemas AS (
    SELECT oid, xmin FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'
), versions AS (
    SELECT xmin FROM schemas
    UNION ALL SELECT xmin FROM pg_catalog.pg_attribute
        WHERE attnum > 0 AND attrelid >= 16384 AND attrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_catalog.pg_attrdef WHERE adrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_catalog.pg_rewrite WHERE ev_class IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_catalog.pg_trigger WHERE tgrelid IN (SELECT oid FROM lasting)
    UNION ALL SELECT xmin FROM pg_catalog.pg_proc WHERE pronamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_type WHERE typnamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_constraint WHERE connamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_description WHERE objoid >= 16384
    UNION ALL SELECT xmin FROM pg_catalog.pg_enum
    UNION ALL SELECT xmin FROM pg_catalog.pg_operator
    UNION ALL SELECT xmin FROM pg_catalog.pg_cast
    UNION ALL SELECT xmin FROM pg_catalog.pg_policy
    UNION ALL SELECT xmin FROM pg_catalog.pg_auth_members
    UNION ALL SELECT xmin FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()
)
SELECT (SELECT pg_catalog.sum(content) FROM lasting),
       (SELECT pg_catalog.sum(pg_catalog.hashtext(xmin::text)) FROM versions),
       (SELECT pg_catalog.hashtext(r::text) FROM pg_catalog.pg_roles r WHERE rolname = current_user),
       pg_catalog.pg_is_in_recovery(), pg_catalog.current_setting('default_transaction_read_only')
