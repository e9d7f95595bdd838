description: Lists the transactions that have been open for a long time, oldest first.
parameters:
  - name: min_duration
    type: string
    description: Keep only transactions open for this long, such as 1 hour.
    default: "5 minutes"
  - name: limit
    type: integer
    description: The most rows to return.
    default: 20
    minValue: 0
columns: [pid, datname, usename, appname, client_addr, state, conn_age, xact_age, query_age,
  last_activity_age, wait_event_type, wait_event, query]
statement: |
  SELECT pid, datname, usename, application_name AS appname, client_addr, state,
    now() - backend_start AS conn_age, now() - xact_start AS xact_age, now() - query_start AS query_age,
    now() - state_change AS last_activity_age, wait_event_type, wait_event, query
  FROM pg_stat_activity
  WHERE pid <> pg_backend_pid() AND now() - xact_start >= coalesce(nullif($1, ''), '0')::interval
  ORDER BY xact_start LIMIT $2
