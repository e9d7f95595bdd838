description: Lists the sessions that hold or wait for locks, with each lock's mode and object.
columns: [pid, usename, query, trxid, locks]
statement: |
  SELECT a.pid, a.usename, a.query, a.backend_xid::text AS trxid,
    string_agg(
      concat_ws(' ', CASE WHEN l.granted THEN 'holds' ELSE 'waits for' END, l.mode, 'on', l.locktype,
        l.relation::regclass, l.transactionid),
      E'\n' ORDER BY l.granted, l.locktype, l.relation) AS locks
  FROM pg_locks l JOIN pg_stat_activity a USING (pid)
  WHERE a.pid <> pg_backend_pid()
  GROUP BY 1, 2, 3, 4 ORDER BY 1
