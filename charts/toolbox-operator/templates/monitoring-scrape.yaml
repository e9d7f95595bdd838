{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $labels := merge (include "toolbox-operator.labels" . | fromYaml) .Values.monitoring.labels }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-metrics
  namespace: {{ .Release.Namespace }}
  labels:
    {{- include "toolbox-operator.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "toolbox-operator.selectorLabels" . | nindent 4 }}
  ports:
    - {name: admin, port: 9090, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "toolbox-operator.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}-servers
  namespace: {{ .Release.Namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbox-mcp
      app.kubernetes.io/managed-by: toolbox-operator
  endpoints:
    # The pod's port, because a Service that is reachable from outside leaves the admin port out.
    - targetPort: admin
      interval: {{ .Values.monitoring.serviceMonitor.interval }}
{{- end }}
