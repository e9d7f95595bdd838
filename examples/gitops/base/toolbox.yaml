# No replicas here, so that an autoscaler may own the number without Git seeing drift.
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolbox
metadata:
  name: default
spec:
  limits: {maxRows: 1000, timeout: 10s}
