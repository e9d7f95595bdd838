apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: support
resources:
  - ../../base
  - autoscaler.yaml
patches:
  - target: {kind: Source, name: bookings}
    patch: |
      - {op: replace, path: /spec/host, value: bookings-replica.databases.svc}
