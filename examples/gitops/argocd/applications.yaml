# Argo CD installs the operator and the tools, from one repository that holds a copy of this project.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: toolbox-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/toolbox-operator.git
    targetRevision: main
    path: charts/toolbox-operator
    helm:
      valuesObject:
        image: {repository: registry.example.com/toolbox-operator, tag: 0.2.0}
        defaultToolbox: {enabled: false}
  destination: {server: "https://kubernetes.default.svc", namespace: toolbox-system}
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: support-tools
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/toolbox-operator.git
    targetRevision: main
    path: examples/gitops/overlays/production
  destination: {server: "https://kubernetes.default.svc", namespace: support}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true, SkipDryRunOnMissingResource=true]
    retry: {limit: 5}
