apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: support-staging
resources:
  - ../../base
patches:
  - target: {kind: Toolbox}
    patch: |
      - {op: add, path: /spec/ui, value: true}
