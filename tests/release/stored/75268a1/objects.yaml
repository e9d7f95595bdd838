# Objects of every kind, in this release's fields. The tests add apiVersion.
- kind: Toolbox
  metadata: {name: default}
  spec:
    replicas: 2
    selector: {matchExpressions: [{key: only, operator: DoesNotExist}]}
    dataVolumes: [{name: files, emptyDir: {}}]
    limits: {maxRows: 100, maxBytes: 1MiB, timeout: 20s}
    rateLimits: [{name: scarce, targets: [{tools: [once]}], requests: 1, period: 1h}]
    screening: [{name: names, targets: [{labels: {private: "yes"}}], maskColumns: [name]}]
    audit: {enabled: true, arguments: true}
    telemetry: {sampling: {ratio: 0.5}}
    publicUrl: https://mcp.example.com
    allowedOrigins: [https://app.example.com]
    ui: true
- kind: Toolbox
  metadata: {name: large}
  spec: {resultFormat: blocks, access: Policy, selector: {matchLabels: {only: large}}}
# Rendered and never served, since a rendered HTTP Source cannot reach a server on loopback.
- kind: Toolbox
  metadata: {name: web}
  spec: {selector: {matchLabels: {only: web}}}
- kind: ToolboxResource
  metadata: {name: tome, labels: {only: large}}
  spec: {uri: "docs://tome", text: Too long for a plain catalog.}
- kind: AuthService
  metadata: {name: corp}
  spec: {type: generic, audience: toolbox, authorizationServer: "http://127.0.0.1:65433", groupsClaim: teams}
- kind: AuthService
  metadata: {name: pods}
  spec: {type: kubernetes, mcpEnabled: false}
- kind: AccessPolicy
  metadata: {name: first-hotel-only}
  spec:
    toolboxes: [default]
    rules: [{name: not-the-second, effect: deny, targets: [{tools: [find-hotel]}], condition: "arguments.id == 2"}]
- kind: AccessPolicy
  metadata: {name: readers}
  spec: {toolboxes: [large], rules: [{effect: allow, subjects: [{authService: corp, groups: [readers]}]}]}
- kind: AccessPolicy
  metadata: {name: trial}
  spec: {dryRun: true, rules: [{effect: deny, targets: [{toolsets: [travel]}]}]}
- kind: Source
  metadata: {name: pg}
  spec:
    type: postgres
    host: 127.0.0.1
    port: 65431
    database: stored
    credentials: {secretRef: {name: pg}}
    tls: {mode: prefer}
    pool: {maxConnections: 3, acquireTimeout: 10s, idleTimeout: 1m}
    limits: {timeout: 15s}
    queryParams: {application_name: hotels}
    sqlCommenter: true
- kind: Source
  metadata: {name: managed}
  spec:
    type: postgres
    host: 127.0.0.1
    port: 65431
    database: stored
    readOnly: true
    credentials: {managed: {adminSecretRef: {name: admin}, schemas: [public], rotateEvery: 24h}}
- kind: Source
  metadata: {name: my}
  spec:
    type: mysql
    host: 127.0.0.1
    port: 65432
    database: stored
    readOnly: true
    user: stand-in
    configFrom: [{path: password, secretKeyRef: {name: my, key: password}}]
- kind: Source
  metadata: {name: lite}
  spec: {type: sqlite, database: ":memory:"}
- kind: Source
  metadata: {name: api, labels: {only: web}}
  spec:
    type: http
    baseUrl: https://api.invalid
    configFrom: [{path: headers.X-Key, secretKeyRef: {name: api, key: key}}]
- kind: Tool
  metadata: {name: find-hotel, labels: {team: travel}}
  spec:
    name: find_hotel
    type: postgres-sql
    source: pg
    title: Find a hotel
    description: One hotel.
    statement: SELECT id, name FROM {{.table}} WHERE id = $1
    parameters: [{name: id, type: integer, description: Its id., minValue: 1, maxValue: 9}]
    templateParameters:
      - {name: table, type: string, description: A table., default: hotels, allowedValues: [hotels]}
    annotations: {readOnlyHint: true}
    structuredContent: true
    ui: {resource: "builtin:table"}
- kind: Tool
  metadata: {name: guests, labels: {private: "yes"}}
  spec:
    type: postgres-sql
    source: managed
    description: Masked names.
    statement: SELECT name FROM hotels WHERE id = ANY($1) ORDER BY id
    parameters: [{name: ids, type: array, description: Ids., items: {name: id, type: integer, description: One.}}]
    limits: {maxRows: 1}
- kind: Tool
  metadata: {name: me}
  spec:
    type: postgres-sql
    source: pg
    description: The caller.
    statement: SELECT $1::text AS caller
    parameters: [{name: caller, type: string, description: Who calls., authServices: [{name: corp, field: sub}]}]
    authRequired: [corp]
    scopesRequired: [read]
- kind: Tool
  metadata: {name: close-all}
  spec: {type: postgres-sql, source: pg, description: A write., statement: DELETE FROM hotels, confirm: {message: Sure}}
- kind: Tool
  metadata: {name: count}
  spec: {type: mysql-sql, source: my, description: A count., statement: SELECT count(*) AS n FROM hotels}
- kind: Tool
  metadata: {name: once}
  spec: {type: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS one}
- kind: Tool
  metadata: {name: weather, labels: {only: web}}
  spec:
    type: http
    source: api
    description: A request.
    method: GET
    path: /weather/{{.city}}
    pathParams: [{name: city, type: string, description: A city.}]
- kind: Tool
  metadata: {name: pause}
  spec: {type: wait, description: Waits., timeout: 1s}
- kind: Toolset
  metadata: {name: travel}
  spec:
    description: Hotels.
    tools: [count]
    selector: {matchLabels: {team: travel}}
    prompts: [plan-stay]
    resources: [rules]
    ttlMs: 1000
    cacheScope: private
- {kind: Toolset, metadata: {name: pg-all}, spec: {prebuilt: {source: managed, prefix: pg_}}}
- {kind: Toolset, metadata: {name: my-all}, spec: {prebuilt: {source: my, prefix: my_}}}
- {kind: Toolset, metadata: {name: lite-all}, spec: {prebuilt: {source: lite, prefix: lite_}}}
- kind: Prompt
  metadata: {name: plan-stay}
  spec:
    name: plan_stay
    arguments: [{name: city, description: Where to go.}]
    messages: [{role: user, content: "Find hotels in {{.city}}."}]
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: handbook, labels: {toolbox-operator.dev/credentials: source}}
  data: {rules.md: No pets.}
- kind: ToolboxResource
  metadata: {name: rules}
  spec: {uri: "docs://rules", mimeType: text/markdown, textFrom: {configMapKeyRef: {name: handbook, key: rules.md}}}
- kind: ToolboxResource
  metadata: {name: tables}
  spec: {type: schema, source: pg, uri: "schema://pg"}
