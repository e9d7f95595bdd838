description: Lists the connected replicas, and how far behind each is at every stage.
columns: [pid, usename, application_name, backend_xmin, client_addr, state, sync_state, sent_lag, write_lag,
  flush_lag, replay_lag, total_lag]
statement: |
  SELECT pid, usename, application_name, backend_xmin, client_addr, state, sync_state,
    pg_size_pretty(latest - sent_lsn) AS sent_lag,
    pg_size_pretty(sent_lsn - write_lsn) AS write_lag,
    pg_size_pretty(write_lsn - flush_lsn) AS flush_lag,
    pg_size_pretty(flush_lsn - replay_lsn) AS replay_lag,
    pg_size_pretty(latest - replay_lsn) AS total_lag
  FROM pg_stat_replication,
    (SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_receive_lsn() ELSE pg_current_wal_lsn() END) AS wal(latest)
  ORDER BY pid
