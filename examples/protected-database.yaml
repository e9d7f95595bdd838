# Agents look up rentals on the primary, and run their own SQL and a long report on a replica.
# docs/guides/database.md explains it. The tables are those of the Pagila sample database.
apiVersion: v1
kind: Secret
metadata:
  name: shop-reader
  namespace: shop
  labels: {toolbox-operator.dev/credentials: source}
stringData:
  username: reader
  password: change-me
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: primary, namespace: shop}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: pagila
  readOnly: true
  credentials: {secretRef: {name: shop-reader}}
  pool: {maxConnections: 5, idleTimeout: 1m}
  limits: {timeout: 2s}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: find-rental, namespace: shop}
spec:
  type: postgres-sql
  source: primary
  description: Say when a film was rented, and whether it has come back.
  parameters:
    - {name: rental, type: integer, description: The rental's number.}
  statement: SELECT rental_date, return_date FROM rental WHERE rental_id = $1
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: replica, namespace: shop}
spec:
  type: postgres
  host: postgres-replica.databases.svc
  port: 5432
  database: pagila
  readOnly: true
  credentials: {secretRef: {name: shop-reader}}
  queryParams: {target_session_attrs: standby}
  pool: {maxConnections: 5, idleTimeout: 1m}
  limits: {timeout: 30s, maxCost: 10000000}
  checkInterval: 1m
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: query, namespace: shop}
spec:
  type: postgres-query
  source: replica
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: monthly-sales, namespace: shop}
spec:
  type: postgres-sql
  source: replica
  description: The sales of each month. It can take minutes.
  statement: |
    SELECT date_trunc('month', payment_date) AS month, sum(amount) AS sales
    FROM payment GROUP BY 1 ORDER BY 1
  limits: {timeout: 10m}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata: {name: rentals, namespace: shop}
spec:
  tools: [find-rental, query, monthly-sales]
