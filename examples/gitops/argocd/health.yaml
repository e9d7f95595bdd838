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
        local ready = {}
        for _, condition in ipairs(obj.status.conditions or {}) do
          if condition.type == "Ready" then
            ready = condition
          end
        end
        local by_reason = {
          Suspended = "Suspended",
          -- These wait for another object, which has a health of its own once it is there.
          Pending = "Progressing",
          MissingSecret = "Progressing",
          MissingReference = "Progressing",
          SourceNotReady = "Progressing",
          MembersNotReady = "Progressing",
          ToolboxNotReady = "Progressing",
        }
        local status = "Healthy"
        if ready.status ~= "True" then
          status = by_reason[ready.reason or "Pending"] or "Degraded"
        end
        return {status = status, message = ready.message or ""}
