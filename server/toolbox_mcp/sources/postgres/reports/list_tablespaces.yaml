description: Lists tablespaces. The size is null where the login may not read it.
parameters:
  - name: tablespace_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [tablespace_name, owner_name, size_in_bytes, oid, spcacl, spcoptions]
statement: |
  SELECT spcname AS tablespace_name, pg_get_userbyid(spcowner) AS owner_name,
    CASE WHEN has_tablespace_privilege(oid, 'CREATE') OR pg_has_role('pg_read_all_stats', 'USAGE')
      THEN pg_tablespace_size(oid) END AS size_in_bytes,
    oid, spcacl, spcoptions
  FROM pg_tablespace WHERE spcname ILIKE concat('%', $1::text, '%')
  ORDER BY 1 LIMIT $2
