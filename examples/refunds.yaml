# A support agent refunds part of a payment. A refund of more than 100 waits for a manager.
# docs/guides/writes.md explains it, and has the tables.
apiVersion: v1
kind: Secret
metadata:
  name: shop-admin
  labels: {toolbox-operator.dev/credentials: admin}
  annotations:
    toolbox-operator.dev/writable: payment, refund, toolbox_journal
stringData:
  host: postgres.databases.svc
  port: "5432"
  dbname: shopdb
  username: shop_owner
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
metadata: {name: shop}
spec:
  type: postgres
  host: postgres.databases.svc
  port: 5432
  database: shopdb
  journal: {table: toolbox_journal}
  credentials:
    managed:
      adminSecretRef: {name: shop-admin}
      tables: [payment, refund]
      write:
        - {table: payment, privileges: [UPDATE], columns: [refunded]}
        - {table: refund, privileges: [INSERT]}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: refund}
spec:
  type: postgres-sql
  source: shop
  description: Refund part of a payment.
  parameters:
    - {name: payment, type: integer, description: The payment's id.}
    - {name: amount, type: integer, minValue: 1, description: How much to pay back.}
    - {name: ticket, type: string, description: The support ticket that asks for it.}
  steps:
    - statement: UPDATE payment SET refunded = refunded + $2 WHERE id = $1 AND refunded + $2 <= amount
      parameters: [payment, amount]
      expect: {rowsAffected: 1}
      otherwise: There is no such payment, or too little of it is left.
    - statement: INSERT INTO refund (payment_id, amount, ticket) VALUES ($1, $2, $3) RETURNING amount, ticket
      parameters: [payment, amount, ticket]
  confirm:
    message: Refund {{.amount}} of payment {{.payment}}?
    show:
      statement: SELECT customer, amount, refunded FROM payment WHERE id = $1
      parameters: [payment]
  once: {within: 24h}
  approval:
    condition: arguments.amount > 100
    approvers: [{groups: [managers]}]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: list-proposals}
spec: {type: list-proposals, source: shop}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata: {name: decide-proposal}
spec: {type: decide-proposal, source: shop}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AccessPolicy
metadata: {name: shop}
spec:
  rules:
    - effect: allow
      subjects: [{groups: [support]}]
      targets: [{tools: [refund]}]
    - effect: allow
      subjects: [{groups: [managers]}]
      targets: [{tools: [list-proposals, decide-proposal]}]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata: {name: default}
spec:
  access: Policy
  replicas: 2
  ui: true
