groups:
  - name: toolbox-mcp
    rules:
      - alert: ToolboxServerDown
        expr: max by (namespace, service) (up{job="toolbox-mcp"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No pod of {{ $labels.namespace }}/{{ $labels.service }} answers Prometheus.
          description: Check its pods, and that spec.networkPolicy.metricsFrom admits Prometheus.
      - alert: ToolboxSourceDown
        expr: min by (namespace, toolbox_source_name) (toolbox_source_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Source {{ $labels.namespace }}/{{ $labels.toolbox_source_name }} does not answer.
          description: Its tools fail. `kubectl describe source` says why.
      - alert: ToolboxToolRejected
        expr: min by (namespace, gen_ai_tool_name) (toolbox_tool_accepted) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The database rejects the tool {{ $labels.gen_ai_tool_name }} in {{ $labels.namespace }}.
          description: Its calls fail, perhaps after a migration or a revoked privilege. `kubectl describe tool` says why.
      - alert: ToolboxToolFailing
        # A call with bad arguments is a request and no execution. One to the REST API is the reverse.
        expr: |
          sum by (namespace, gen_ai_tool_name) (rate(mcp_server_operation_duration_seconds_count{gen_ai_tool_name!="", error_type!=""}[10m]))
            / sum by (namespace, gen_ai_tool_name) (rate(mcp_server_operation_duration_seconds_count[10m])) > 0.25
          and sum by (namespace, gen_ai_tool_name) (increase(mcp_server_operation_duration_seconds_count[10m])) >= 20
          or
          sum by (namespace, gen_ai_tool_name) (rate(toolbox_tool_execution_duration_seconds_count{error_type!=""}[10m]))
            / sum by (namespace, gen_ai_tool_name) (rate(toolbox_tool_execution_duration_seconds_count[10m])) > 0.25
          and sum by (namespace, gen_ai_tool_name) (increase(toolbox_tool_execution_duration_seconds_count[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the calls of {{ $labels.gen_ai_tool_name }} in {{ $labels.namespace }} fail.
          description: The error_type label and the audit log say how.
      - alert: ToolboxToolNeverSucceeds
        # For a tool that is called too seldom for ToolboxToolFailing. A counter appears at its first success.
        expr: |
          sum by (namespace, gen_ai_tool_name) (increase(mcp_server_operation_duration_seconds_count{gen_ai_tool_name!="", error_type!=""}[6h])) >= 10
          unless sum by (namespace, gen_ai_tool_name) (
            increase(mcp_server_operation_duration_seconds_count{error_type=""}[6h]) > 0
            or (max_over_time(mcp_server_operation_duration_seconds_count{error_type=""}[6h]) unless mcp_server_operation_duration_seconds_count offset 6h))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Every call of {{ $labels.gen_ai_tool_name }} in {{ $labels.namespace }} has failed for six hours.
          description: If the audit log shows bad arguments, make the tool's description and parameters clearer.
      - alert: ToolboxCallsSlow
        expr: |
          histogram_quantile(0.95, sum by (namespace, le) (
            rate(mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call"}[10m]))) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One call in twenty in {{ $labels.namespace }} takes over 5 seconds.
          description: Compare db_client_operation_duration_seconds to tell a slow database from a busy pod.
      - alert: ToolboxReloadFailing
        # A counter appears at its first failure, which increase() alone would miss.
        expr: |
          increase(toolbox_catalog_reloads_total{outcome="failed"}[15m]) > 0
          or (toolbox_catalog_reloads_total{outcome="failed"} unless toolbox_catalog_reloads_total offset 15m)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} could not load a changed catalog.
          description: It keeps serving the last one. Its log says what is wrong.
      - alert: ToolboxTelemetryDropped
        expr: sum by (namespace, job) (rate(toolbox_telemetry_dropped_total[10m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} in {{ $labels.namespace }} is dropping telemetry."
          description: The collector is down, slow or refusing. Calls are not affected.
  - name: toolbox-usage
    interval: 4m
    rules:
      - alert: ToolboxToolsUnused
        # A counter appears at its first call, which increase() alone would miss.
        expr: |
          count by (namespace) (
            sum by (namespace, gen_ai_tool_name) (toolbox_tool_served)
            and sum by (namespace, gen_ai_tool_name) (toolbox_tool_served offset 7d)
            unless sum by (namespace, gen_ai_tool_name) (
              increase(toolbox_tool_execution_duration_seconds_count[7d]) > 0
              or (max_over_time(toolbox_tool_execution_duration_seconds_count[7d]) unless toolbox_tool_execution_duration_seconds_count offset 7d)))
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} tools in {{ $labels.namespace }} have not run for a week."
          description: Each still takes room in an agent's context. The dashboard names them.
  - name: toolbox-operator
    rules:
      - alert: ToolboxOperatorHasNoLeader
        expr: absent(toolbox_operator_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of the Toolbox operator holds the Lease.
          description: Servers keep their last catalog, but no change or rotation is applied.
      - alert: ToolboxOperatorPassesFailing
        expr: |
          sum(rate(toolbox_operator_pass_duration_seconds_count{error_type!=""}[10m]))
            / sum(rate(toolbox_operator_pass_duration_seconds_count[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of the Toolbox operator's passes fail.
          description: Its log names the namespace and the error.
      - alert: ToolboxObjectsNotReady
        expr: max by (k8s_namespace_name, kind) (toolbox_operator_objects{ready!="True"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} in {{ $labels.k8s_namespace_name }} are not Ready."
          description: "`kubectl get {{ $labels.kind }}.toolbox-operator.dev -n {{ $labels.k8s_namespace_name }}` gives each reason."
