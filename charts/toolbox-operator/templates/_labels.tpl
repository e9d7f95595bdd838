{{/* Server pods' NetworkPolicies admit the operator by this name, so it is fixed. */}}
{{- define "toolbox-operator.selectorLabels" -}}
app.kubernetes.io/name: toolbox-operator
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "toolbox-operator.labels" -}}
{{ include "toolbox-operator.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
