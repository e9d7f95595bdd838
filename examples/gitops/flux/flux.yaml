# Flux installs the operator and then the tools, from one repository that holds a copy of this project.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: toolbox-operator
  namespace: flux-system
spec:
  url: https://git.example.com/platform/toolbox-operator.git
  ref: {branch: main}
  interval: 1m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: toolbox-operator
  namespace: flux-system
spec:
  releaseName: toolbox-operator
  targetNamespace: toolbox-system
  interval: 10m
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/toolbox-operator
      reconcileStrategy: Revision
      sourceRef: {kind: GitRepository, name: toolbox-operator}
  values:
    image: {repository: registry.example.com/toolbox-operator, tag: 0.2.0}
    defaultToolbox: {enabled: false}
---
# Flux creates no namespace for a Kustomization.
apiVersion: v1
kind: Namespace
metadata:
  name: support
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: support-tools
  namespace: flux-system
spec:
  sourceRef: {kind: GitRepository, name: toolbox-operator}
  path: examples/gitops/overlays/production
  interval: 10m
  # The first try may come before the CRDs.
  retryInterval: 30s
  prune: true
  # Flux reads the Ready, Reconciling and Stalled conditions as they are.
  wait: true
  timeout: 3m
