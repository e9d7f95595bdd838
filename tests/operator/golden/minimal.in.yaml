apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata: {name: default, uid: 00000000-0000-0000-0000-000000000001}
---
apiVersion: v1
kind: Secret
metadata: {name: hotels-db, labels: {toolbox-operator.dev/credentials: source}}
stringData: {username: reader, password: not-a-real-password}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: hotels}
spec:
  type: postgres
  host: postgres.travel.svc
  database: hotels
  readOnly: true
  credentials: {secretRef: {name: hotels-db}}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: search-hotels, labels: {team: travel}}
spec:
  name: search_hotels
  type: postgres-sql
  source: hotels
  description: Find hotels by name.
  parameters: [{name: name, type: string, description: Part of the name.}]
  statement: SELECT * FROM hotels WHERE name ILIKE '%' || $1 || '%'
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata: {name: travel}
spec: {tools: [search-hotels]}
