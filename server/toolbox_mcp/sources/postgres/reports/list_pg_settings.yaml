description: Lists server settings, with where each value comes from and whether a change needs a restart.
parameters:
  - name: setting_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [name, current_value, unit, short_desc, source, requires_restart]
statement: |
  SELECT name, setting AS current_value, unit, short_desc, source,
    CASE context WHEN 'postmaster' THEN 'Yes' ELSE 'No' END AS requires_restart
  FROM pg_settings WHERE name ILIKE concat('%', $1::text, '%')
  ORDER BY name LIMIT $2
