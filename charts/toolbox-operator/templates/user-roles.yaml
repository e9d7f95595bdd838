{{- /* None of these reaches a Secret, a pod or a status: those stay with whoever runs the namespace. */ -}}

{{- define "toolbox-operator.viewerRules" }}
- apiGroups: [toolbox-operator.dev]
  resources: [{{ include "toolbox-operator.authorKinds" . }}, {{ include "toolbox-operator.adminKinds" . }}]
  verbs: [get, list, watch]
{{- end }}

{{- define "toolbox-operator.authorRules" }}
- apiGroups: [toolbox-operator.dev]
  resources: [{{ include "toolbox-operator.authorKinds" . }}]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [toolbox-operator.dev]
  resources: [toolboxes]
  verbs: [get, list, watch]
{{- end }}

{{- define "toolbox-operator.adminRules" }}
- apiGroups: [toolbox-operator.dev]
  resources: [{{ include "toolbox-operator.authorKinds" . }}, {{ include "toolbox-operator.adminKinds" . }}]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [toolbox-operator.dev]
  resources: [toolboxes/scale]
  verbs: [get, update, patch]
{{- end }}

{{- if .Values.userRoles.create }}
{{- range $role, $builtIn := dict "viewer" "view" "author" "edit" "admin" "admin" }}
{{- $rules := include (printf "toolbox-operator.%sRules" $role) $ }}
{{- include "toolbox-operator.role" (dict "root" $ "name" (print $.Release.Name "-" $role) "rules" $rules "aggregateTo" $builtIn) }}
{{- end }}
{{- end }}
