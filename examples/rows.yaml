# Each customer can query their own rentals and payments, and a store's analyst those of that store.
# docs/guides/rows.md explains it. The tables are those of the Pagila sample database.
apiVersion: v1
kind: Secret
metadata:
  name: shop-admin
  labels: {toolbox-operator.dev/credentials: admin}
  annotations:
    toolbox-operator.dev/row-security: customer, inventory, rental, payment
stringData:
  host: postgres.databases.svc
  port: "5432"
  dbname: pagila
  username: pagila_owner
  password: change-me
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AuthService
metadata: {name: corp}
spec:
  type: generic
  authorizationServer: https://login.example.com
  audience: toolbox
  mcpEnabled: true
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: mine}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: pagila
  readOnly: true
  credentials:
    managed:
      adminSecretRef: {name: shop-admin}
      rows:
        filters:
          - {table: customer, column: customer_id, claim: customer}
          - {table: rental, column: customer_id, claim: customer}
          - {table: payment, column: customer_id, claim: customer}
        shared: [film, category, inventory]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata: {name: store}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: pagila
  readOnly: true
  credentials:
    managed:
      adminSecretRef: {name: shop-admin}
      exclude: [customer.first_name, customer.last_name, customer.email]
      rows:
        filters:
          - {table: customer, column: store_id, claim: store}
          - {table: inventory, column: store_id, claim: store}
          - {table: rental, through: inventory_id}
          - {table: payment, through: rental_id}
        shared: [film, category]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata: {name: customers}
spec:
  prebuilt: {source: mine, toolset: explore, prefix: mine_}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata: {name: analysts}
spec:
  prebuilt: {source: store, toolset: explore, prefix: store_}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AccessPolicy
metadata: {name: shop}
spec:
  rules:
    - effect: allow
      subjects: [{groups: [customers]}]
      targets: [{toolsets: [customers]}]
    - effect: allow
      subjects: [{groups: [analysts]}]
      targets: [{toolsets: [analysts]}]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata: {name: default}
spec:
  access: Policy
  replicas: 2
