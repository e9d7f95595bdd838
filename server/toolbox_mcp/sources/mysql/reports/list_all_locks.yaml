description: Lists InnoDB locks and who holds or awaits them. MariaDB shows only locks that someone is waiting for.
parameters:
  - {name: table_schema, type: string, default: "", description: Only this database. Empty means the current one.}
  - {name: table_name, type: string, default: "", description: Only this table. Empty means all.}
  - {name: connected_schema, type: string, default: "", description: The database to treat as the current one.}
  - {name: limit, type: integer, default: 10, description: The most rows to return.}
bind: [table_schema, connected_schema, table_name, table_name, limit]
columns: [thread_id, process_id, table_schema, table_name, lock_type, lock_mode, lock_status, transaction_state,
  current_operation, query]
# MariaDB skips a comment that names MySQL 8, and MySQL skips one that begins M!.
requires:
  statement: SELECT 1 FROM DUAL WHERE @@performance_schema /*M! OR TRUE */ LIMIT 1
  otherwise: the performance schema is off; set performance_schema=ON and restart the database
statement: |
  SELECT h.thread_id AS thread_id,
         x.trx_mysql_thread_id AS process_id,
         l.table_schema, l.table_name, l.lock_type, l.lock_mode, l.lock_status,
         x.trx_state AS transaction_state,
         x.trx_operation_state AS current_operation,
         x.trx_query AS query
  FROM (
    /*!80000
    SELECT engine_transaction_id AS trx_id, object_schema AS table_schema, object_name AS table_name,
           lock_type AS lock_type, lock_mode AS lock_mode, lock_status AS lock_status
    FROM performance_schema.data_locks
    */
    /*M!
    SELECT lock_trx_id AS trx_id,
           SUBSTR(SUBSTRING_INDEX(lock_table, '`.`', 1), 2) AS table_schema,
           SUBSTRING_INDEX(SUBSTRING_INDEX(lock_table, '`.`', -1), '`', 1) AS table_name,
           lock_type AS lock_type, lock_mode AS lock_mode,
           IF(lock_id IN (SELECT requested_lock_id FROM information_schema.innodb_lock_waits),
              'WAITING', 'GRANTED') AS lock_status
    FROM information_schema.innodb_locks
    */
  ) l
  JOIN information_schema.innodb_trx x USING (trx_id)
  LEFT JOIN performance_schema.threads h ON h.processlist_id = x.trx_mysql_thread_id
  WHERE l.table_schema = COALESCE(NULLIF(?, ''), NULLIF(?, ''), DATABASE(), l.table_schema)
    AND (IFNULL(LENGTH(?), 0) = 0 OR l.table_name = ?)
  ORDER BY x.trx_started, process_id
  LIMIT ?
