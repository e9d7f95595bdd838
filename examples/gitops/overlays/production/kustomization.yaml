apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: support
resources:
  - ../../base
  - access.yaml
patches:
  - target: {kind: Source, name: bookings}
    patch: |
      - {op: replace, path: /spec/host, value: bookings-replica.databases.svc}
  # Closed from the start, whichever object is applied first.
  - target: {kind: Toolbox}
    patch: |
      - {op: add, path: /spec/access, value: Policy}
  # A pod is one process, so it can use one core. This adds pods above 600m each.
  - target: {kind: Toolbox}
    patch: |
      - {op: add, path: /spec/autoscaling, value: {minReplicas: 2, maxReplicas: 6, targetCPUUtilization: 240}}
      - {op: add, path: /spec/resources, value: {requests: {cpu: 250m, memory: 128Mi}, limits: {memory: 512Mi}}}
