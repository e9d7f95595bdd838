description: Lists the tables in logical replication publications, and which changes are published.
parameters:
  - name: table_names
    type: string
    description: Tables to keep, separated by commas.
    required: false
  - name: publication_names
    type: string
    description: Publications to keep, separated by commas.
    required: false
  - name: schema_names
    type: string
    description: Schemas to keep, separated by commas.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [publication_name, schema_name, table_name, publishes_all_tables, publishes_inserts,
  publishes_updates, publishes_deletes, publishes_truncates, publication_owner]
statement: |
  SELECT pubname AS publication_name, t.schemaname AS schema_name, t.tablename AS table_name,
    p.puballtables AS publishes_all_tables, p.pubinsert AS publishes_inserts, p.pubupdate AS publishes_updates,
    p.pubdelete AS publishes_deletes, p.pubtruncate AS publishes_truncates,
    pg_get_userbyid(p.pubowner) AS publication_owner
  FROM pg_publication p JOIN pg_publication_tables t USING (pubname)
  WHERE (coalesce($1, '') = '' OR t.tablename = ANY (regexp_split_to_array(btrim($1), '\s*,\s*')))
    AND (coalesce($2, '') = '' OR pubname = ANY (regexp_split_to_array(btrim($2), '\s*,\s*')))
    AND (coalesce($3, '') = '' OR t.schemaname = ANY (regexp_split_to_array(btrim($3), '\s*,\s*')))
  ORDER BY 1, 2, 3 LIMIT $4
