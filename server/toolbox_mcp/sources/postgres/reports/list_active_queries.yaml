description: Lists the queries that are running now, longest first.
parameters:
  - name: min_duration
    type: string
    description: Keep only queries that have run for this long, such as 30 seconds.
    default: "1 minute"
  - name: exclude_application_names
    type: string
    description: Application names to leave out, separated by commas.
    default: ""
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [pid, user, datname, application_name, client_addr, state, wait_event_type, wait_event,
  backend_start, xact_start, query_start, query_duration, query]
statement: |
  SELECT pid, usename AS "user", datname, application_name, client_addr, state, wait_event_type, wait_event,
    backend_start, xact_start, query_start, now() - query_start AS query_duration, query
  FROM pg_stat_activity
  WHERE state = 'active' AND pid <> pg_backend_pid()
    AND now() - query_start >= coalesce(nullif($1, ''), '0')::interval
    AND ($2 = '' OR application_name <> ALL (regexp_split_to_array(btrim($2), '\s*,\s*')))
  ORDER BY query_start LIMIT $3
