"""The functions of PostgreSQL and its usual extensions that a plain read does not call."""

import re

# These change data. A read-only transaction misses some of them.
WRITING = re.compile(
    r"""
      nextval | setval | pg_notify | pg_nextoid | pg_import_system_collations
    | lo_(creat|create|from_bytea|put|truncate|truncate64|unlink) | lowrite
    | pg_current_xact_id | txid_current
    """,
    re.VERBOSE,
)

# These act outside the transaction, or run SQL that the parser never sees. A rollback does not undo them.
ESCAPING = re.compile(
    r"""
    # the session
      set_config | setseed | set_limit | isn_weak | pg_(try_)?advisory_(un)?lock\w*
    # other sessions
    | pg_(try_)?advisory_xact_lock\w* | pg_(cancel|terminate)_backend | pg_log_backend_memory_contexts
    | pg_export_snapshot
    # SQL given as text, and other servers
    | (query|cursor)_to_xml\w* | ts_stat | ts_rewrite | crosstab[234]? | connectby | xpath_table
    | dblink(_(connect(_u)?|disconnect|exec|open|fetch|close|send_query|cancel_query|get_(result|notify)))?
    | postgres_fdw_disconnect\w* | http_(get|post|put|patch|delete|head) | query_export_to_s3
    # files
    | lo_(import|export) | pg_read_(binary_)?file\w* | pg_ls_dir | pg_stat_file
    | pg_file_(write|rename|unlink|sync)
    # the server, its statistics and its replication
    | pg_reload_conf | pg_rotate_logfile\w* | pg_promote | pg_switch_wal | pg_wal_replay_(pause|resume)
    | pg_backup_(start|stop) | pg_(start|stop)_backup | pg_log_standby_snapshot | pg_create_restore_point
    | pg_stat_(statements_)?reset\w* | pg_stat_force_next_flush | pg_(restore|clear)_\w+_stats
    | pg_(create|copy|drop|sync)_\w*replication_slots? | pg_replication_slot_advance
    | pg_replication_origin_(create|drop|advance|session_setup|session_reset|xact_setup|xact_reset)
    | pg_logical_(emit_message|slot_get_\w+) | pg_extension_config_dump | binary_upgrade_\w+
    | pg_stop_making_pinned_objects
    # pages and buffers
    | brin_(summarize_new_values|summarize_range|desummarize_range) | gin_clean_pending_list
    | heap_force_(kill|freeze) | pg_truncate_visibility_map | pg_prewarm | autoprewarm_\w+
    | pg_buffercache_evict\w*
    """,
    re.VERBOSE,
)
