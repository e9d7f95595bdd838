# Only the support agent's pods may call the tools. They send a ServiceAccount token.
apiVersion: toolbox-operator.dev/v1alpha1
kind: AuthService
metadata:
  name: cluster
spec:
  type: kubernetes
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: support
spec:
  rules:
    - effect: allow
      subjects: [{serviceAccounts: [support/agent]}]
      targets: [{toolsets: [support]}]
