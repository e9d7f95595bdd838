description: Lists sequences with their bounds and last values.
parameters:
  - name: schema_name
    type: string
    description: Keep only those whose schema contains this text.
    required: false
  - name: sequence_name
    type: string
    description: Keep only those whose name contains this text.
    required: false
  - name: limit
    type: integer
    description: The most rows to return.
    default: 50
    minValue: 0
columns: [sequence_name, schema_name, sequence_owner, data_type, start_value, min_value, max_value,
  increment_by, last_value]
statement: |
  SELECT sequencename AS sequence_name, schemaname AS schema_name, sequenceowner AS sequence_owner,
    data_type, start_value, min_value, max_value, increment_by, last_value
  FROM pg_sequences
  WHERE schemaname ILIKE concat('%', $1::text, '%') AND sequencename ILIKE concat('%', $2::text, '%')
  ORDER BY 2, 1 LIMIT $3
