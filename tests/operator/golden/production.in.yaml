apiVersion: v1
kind: Secret
metadata: {name: server-tls, labels: {toolbox-operator.dev/credentials: toolbox}}
stringData: {tls.crt: certificate, tls.key: key}
---
apiVersion: v1
kind: Secret
metadata: {name: keys, labels: {toolbox-operator.dev/credentials: toolbox}}
stringData: {api-key: not-a-real-key}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AuthService
metadata: {name: staff}
spec: {type: generic, audience: toolbox, authorizationServer: "https://id.example.com", mcpEnabled: true}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AccessPolicy
metadata: {name: analysts}
spec:
  rules:
    - {effect: allow, subjects: [{groups: [analysts]}], targets: [{readOnly: true}]}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata: {name: public, uid: 00000000-0000-0000-0000-000000000002}
spec:
  replicas: 3
  access: Policy
  limits: {maxRows: 1000}
  resources: {requests: {cpu: 250m}, limits: {memory: 256Mi}}
  imagePullSecrets: [{name: registry}]
  dataVolumes: [{name: docs, persistentVolumeClaim: {claimName: docs}}]
  tls: {secretRef: {name: server-tls}}
  service: {sessionAffinity: ClientIP}
  networkPolicy:
    allowFrom: [{namespaceSelector: {matchLabels: {role: edge}}}]
    metricsFrom: [{namespaceSelector: {matchLabels: {role: monitoring}}}]
  ingress: {host: mcp.example.com, className: nginx, tlsSecretName: public-tls}
  httpRoute: {host: mcp.example.com, parentRefs: [{name: edge, namespace: gateways}]}
  telemetry:
    otlp: {endpoint: "https://otlp.example.com", headersSecretRef: {name: keys}}
  screening: [{webhook: {url: "https://scanner.example.com"}}]
  configFrom: [{path: "screening[0].webhook.headers.Authorization", secretKeyRef: {name: keys, key: api-key}}]
  podTemplate:
    metadata: {labels: {team: travel, toolbox-operator.dev/toolbox: not-this}}
    spec:
      serviceAccountName: database-client
      securityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
      containers:
        - {name: server, env: [{name: TZ, value: UTC}]}
        - {name: proxy, image: example.com/proxy:1}
