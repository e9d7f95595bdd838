apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: toolbox-default
spec:
  scaleTargetRef:
    apiVersion: toolbox-operator.dev/v1alpha1
    kind: Toolbox
    name: default
  minReplicas: 2
  maxReplicas: 6
  metrics:
    # A pod is one process, so it can use one core.
    - type: Resource
      resource:
        name: cpu
        target: {type: AverageValue, averageValue: 600m}
