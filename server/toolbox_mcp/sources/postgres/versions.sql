-- For each relation and function with one of these names: its version, and a text that names what it uses.
-- The row with no name stands for the rest, on which any statement may depend.
WITH schemas AS (
    SELECT oid, xmin FROM pg_catalog.pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'
), named AS (
    SELECT relname AS name, tableoid AS class, oid AS id, '' AS body,
        (oid, relnamespace, relowner, relacl, relispopulated, relrowsecurity, relforcerowsecurity,
         relhassubclass)::text AS version
    FROM pg_catalog.pg_class WHERE relname = ANY ($1::pg_catalog.name[]) AND relpersistence <> 't'
    UNION ALL
    SELECT proname, tableoid, oid, prosrc, '' FROM pg_catalog.pg_proc
    WHERE proname = ANY ($1::pg_catalog.name[]) AND pronamespace <> 'pg_catalog'::regnamespace
)
SELECT name, named.version || pg_catalog.concat(parts.version, '/', (
        SELECT pg_catalog.sum(pg_catalog.hashtext(xmin::text)) FROM (
            SELECT xmin FROM pg_catalog.pg_attribute WHERE attrelid = id AND attnum > 0
            UNION ALL SELECT xmin FROM pg_catalog.pg_index WHERE indrelid = id
            UNION ALL SELECT xmin FROM pg_catalog.pg_constraint WHERE conrelid = id) AS own)),
    pg_catalog.concat(body, ' ', parts.uses)
FROM named, LATERAL (
    SELECT pg_catalog.sum(DISTINCT pg_catalog.hashtext(part.version)) AS version,
        pg_catalog.string_agg(DISTINCT (pg_catalog.pg_identify_object(refclassid, refobjid, 0)).identity, ' ') AS uses
    FROM (
        SELECT class, id, ''
        UNION ALL SELECT tableoid, oid, xmin::text FROM pg_catalog.pg_rewrite WHERE ev_class = id
        UNION ALL SELECT tableoid, oid, xmin::text FROM pg_catalog.pg_policy WHERE polrelid = id
        UNION ALL SELECT tableoid, oid, xmin::text FROM pg_catalog.pg_attrdef WHERE adrelid = id
        UNION ALL SELECT tableoid, oid, xmin::text FROM pg_catalog.pg_trigger WHERE tgrelid = id
    ) AS part(catalog, oid, version)
    LEFT JOIN pg_catalog.pg_depend d ON (d.classid, d.objid) = (part.catalog, part.oid)
) AS parts
UNION ALL
SELECT '', pg_catalog.concat_ws('/', pg_catalog.sum(pg_catalog.hashtext(xmin::text)),
    (SELECT pg_catalog.hashtext(r::text) FROM pg_catalog.pg_roles r WHERE rolname = current_user),
    pg_catalog.current_schemas(false), pg_catalog.pg_is_in_recovery(),
    pg_catalog.current_setting('default_transaction_read_only'),
    pg_catalog.current_setting('pg_stat_statements.max', true) IS NULL), ''
FROM (
    SELECT xmin FROM schemas
    UNION ALL SELECT xmin FROM pg_catalog.pg_proc WHERE pronamespace IN (SELECT oid FROM schemas)
    -- Each table brings a type for its rows, and an array of that.
    UNION ALL SELECT xmin FROM pg_catalog.pg_type
        WHERE typrelid = 0 AND typarray <> 0 AND typnamespace IN (SELECT oid FROM schemas)
    UNION ALL SELECT xmin FROM pg_catalog.pg_enum
    UNION ALL SELECT xmin FROM pg_catalog.pg_operator
    UNION ALL SELECT xmin FROM pg_catalog.pg_cast
    UNION ALL SELECT xmin FROM pg_catalog.pg_auth_members
    UNION ALL SELECT xmin FROM pg_catalog.pg_database WHERE datname = pg_catalog.current_database()
) AS rest
