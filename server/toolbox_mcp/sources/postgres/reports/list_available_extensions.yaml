description: Lists the extensions that could be installed on this server.
columns: [name, default_version, description]
statement: |
  SELECT name, default_version, comment AS description FROM pg_available_extensions ORDER BY name
