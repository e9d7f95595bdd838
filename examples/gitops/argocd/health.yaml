# Teaches Argo CD the health of every kind. Merge it into the existing ConfigMap:
#   kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  # A wildcard works only under this key, since a ConfigMap's own keys cannot hold "*".
  resource.customizations: |
    "toolbox-operator.dev/*":
      health.lua: |
        if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "Waiting for the operator."}
        end
        local conditions = {}
        for _, condition in ipairs(obj.status.conditions or {}) do
          conditions[condition.type] = condition
        end
        local ready, stalled = conditions.Ready or {}, conditions.Stalled or {}
        local status = "Progressing"
        if ready.status == "True" then
          status = "Healthy"
        elseif stalled.status == "True" then
          status = "Degraded"
        elseif ready.reason == "Suspended" then
          status = "Suspended"
        end
        return {status = status, message = ready.message or ""}
