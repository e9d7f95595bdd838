description: Lists the statements that are running now, longest first, with their transactions.
parameters:
  - {name: min_duration_secs, type: integer, default: 0, description: Only those running for this many seconds.}
  - {name: limit, type: integer, default: 100, description: The most rows to return.}
columns: [processlist_id, query, trx_started, trx_duration_seconds, trx_wait_duration_seconds, query_time,
  trx_state, process_state, user, trx_rows_locked, trx_rows_modified, db]
statement: |
  SELECT p.id AS processlist_id,
         LEFT(p.info, 1000) AS query,
         x.trx_started AS trx_started,
         TIMESTAMPDIFF(SECOND, x.trx_started, NOW()) AS trx_duration_seconds,
         TIMESTAMPDIFF(SECOND, x.trx_wait_started, NOW()) AS trx_wait_duration_seconds,
         p.time AS query_time,
         x.trx_state AS trx_state,
         p.state AS process_state,
         p.user AS user,
         x.trx_rows_locked AS trx_rows_locked,
         x.trx_rows_modified AS trx_rows_modified,
         p.db AS db
  FROM information_schema.processlist p
  LEFT JOIN information_schema.innodb_trx x ON x.trx_mysql_thread_id = p.id
  WHERE p.id <> CONNECTION_ID() AND (p.info IS NOT NULL OR x.trx_id IS NOT NULL) AND p.time >= ?
  ORDER BY p.time DESC
  LIMIT ?
