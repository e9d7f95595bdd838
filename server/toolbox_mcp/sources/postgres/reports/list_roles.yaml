description: Lists the roles that people created, with their attributes and memberships.
parameters:
  - name: role_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [role_name, oid, connection_limit, is_superuser, inherits_privileges, can_create_roles,
  can_create_db, can_login, is_replication_role, bypass_rls, valid_until, direct_members, member_of]
statement: |
  SELECT r.rolname AS role_name, r.oid, r.rolconnlimit AS connection_limit, r.rolsuper AS is_superuser,
    r.rolinherit AS inherits_privileges, r.rolcreaterole AS can_create_roles, r.rolcreatedb AS can_create_db,
    r.rolcanlogin AS can_login, r.rolreplication AS is_replication_role, r.rolbypassrls AS bypass_rls,
    r.rolvaliduntil AS valid_until,
    ARRAY(SELECT pg_get_userbyid(member) FROM pg_auth_members WHERE roleid = r.oid ORDER BY 1) AS direct_members,
    ARRAY(SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE member = r.oid ORDER BY 1) AS member_of
  FROM pg_roles r
  WHERE r.rolname !~ '^pg_' AND r.rolname ILIKE concat('%', $1::text, '%')
  ORDER BY 1 LIMIT $2
