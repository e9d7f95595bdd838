# What a team could add, with this release's new fields, to the objects of the release before.
- kind: Toolbox
  metadata: {name: later}
  spec:
    selector: {matchLabels: {only: later}}
    autoscaling: {minReplicas: 2, maxReplicas: 3}
    keepLastGood: true
    unknownArguments: refuse
    audit: {required: true, statements: true}
    limits: {maxAffectedRows: 5}
- kind: AccessPolicy
  metadata: {name: clerks}
  spec: {toolboxes: [later], rules: [{effect: allow, subjects: [{authService: corp, groups: [clerks]}]}]}
- kind: Source
  metadata: {name: desk, labels: {only: later}}
  spec:
    type: postgres
    host: 127.0.0.1
    port: 65431
    database: stored
    pool: {maxLifetime: 1m}
    credentials:
      managed:
        adminSecretRef: {name: admin}
        tables: [hotels]
        write: [{table: hotels, privileges: [UPDATE], columns: [name]}]
- kind: Tool
  metadata: {name: rename, labels: {only: later}}
  spec:
    type: postgres-sql
    source: desk
    description: Renames the hotels up to an id.
    statement: UPDATE hotels SET name = name WHERE id <= $1 RETURNING id
    parameters: [{name: id, type: integer, description: The last id.}]
    limits: {maxAffectedRows: 1}
    tests: [{name: one, arguments: {id: 1}, expect: {rowCount: 1}}]
- kind: Tool
  metadata: {name: names, labels: {only: later}}
  spec: {type: postgres-sql, source: desk, description: Names., statement: SELECT name FROM hotels ORDER BY id, resultFormat: table}
- kind: Toolset
  metadata: {name: desk, labels: {only: later}}
  spec: {tools: [rename, names], discovery: search, pinned: [names]}
