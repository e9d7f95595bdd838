# An analyst has free SQL without three columns, and a support agent can set one column of one row.
# docs/guides/private-columns.md teaches the first half. Put in your own address, owner and tables: these are Pagila's.
apiVersion: v1
kind: Secret
metadata:
  name: shop-admin
  namespace: databases
  labels: {toolbox-operator.dev/credentials: admin}
  annotations:
    toolbox-operator.dev/namespaces: shop
    toolbox-operator.dev/exclude: staff.password
    toolbox-operator.dev/writable: rental
stringData:
  host: postgres.databases.svc
  port: "5432"
  dbname: pagila
  username: pagila_owner
  password: change-me
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: analytics, namespace: shop}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: pagila
  readOnly: true
  credentials:
    managed:
      adminSecretRef: {name: shop-admin, namespace: databases}
      exclude: [customer.email, address.phone]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: query, namespace: shop}
spec:
  type: postgres-execute-sql
  source: analytics
  description: Run a query on the shop's database.
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: support, namespace: shop}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: pagila
  credentials:
    managed:
      adminSecretRef: {name: shop-admin, namespace: databases}
      tables: [rental]
      write:
        - {table: rental, privileges: [UPDATE], columns: [return_date]}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: mark-returned, namespace: shop}
spec:
  name: mark_returned
  type: postgres-sql
  source: support
  description: Record that a rented film has come back.
  parameters:
    - {name: rental, type: integer, description: The rental's number.}
  statement: UPDATE rental SET return_date = now() WHERE rental_id = $1
  confirm: {message: "Mark rental {{.rental}} as returned?"}
  limits: {maxAffectedRows: 1}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AuthService
metadata: {name: cluster, namespace: shop}
spec:
  type: kubernetes
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AccessPolicy
metadata: {name: shop, namespace: shop}
spec:
  rules:
    - effect: allow
      subjects: [{serviceAccounts: [shop/analyst]}]
      targets: [{tools: [query]}]
    - effect: allow
      subjects: [{serviceAccounts: [shop/support]}]
      targets: [{tools: [mark-returned]}]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata: {name: default, namespace: shop}
spec:
  access: Policy
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: analyst, namespace: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: support, namespace: shop}
