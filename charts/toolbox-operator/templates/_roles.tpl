{{/* The kinds that anyone with the author role may write, and those kept for admins. */}}
{{- define "toolbox-operator.authorKinds" -}} sources, tools, toolsets, prompts, toolboxresources {{- end }}
{{- define "toolbox-operator.adminKinds" -}} toolboxes, authservices, accesspolicies {{- end }}

{{/*
A ClusterRole, or a Role in each watched namespace.
Takes a dict: root, name, rules (YAML text), and optionally aggregateTo.
*/}}
{{- define "toolbox-operator.role" }}
{{- range $namespace := .root.Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if $namespace }}Role{{ else }}ClusterRole{{ end }}
metadata:
  name: {{ $.name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "toolbox-operator.labels" $.root | nindent 4 }}
    {{- if and $.aggregateTo $.root.Values.userRoles.aggregate (not $namespace) }}
    rbac.authorization.k8s.io/aggregate-to-{{ $.aggregateTo }}: "true"
    {{- end }}
rules:
  {{- $.rules | trim | nindent 2 }}
{{- end }}
{{- end }}

{{/* Gives a role to the operator. Takes a dict: root, name, and namespace (empty for a ClusterRole). */}}
{{- define "toolbox-operator.binding" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "toolbox-operator.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Release.Name }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
