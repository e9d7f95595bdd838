# Half an hour of series, a sample a minute, in promtool's notation. Each alert's case changes the healthy one.
healthy:
  up{job="toolbox-mcp", pod="a"}: 1x30
  up{job="toolbox-mcp", pod="b"}: "0x30"
  toolbox_source_up{toolbox_source_name="hotels"}: 1x27 0 0 0
  toolbox_tool_accepted{gen_ai_tool_name="search"}: 1x29 0
  toolbox_tool_execution_duration_seconds_count{gen_ai_tool_name="search"}: 0+100x30
  toolbox_tool_execution_duration_seconds_count{gen_ai_tool_name="search", error_type="QueryError"}: 0+5x30
  toolbox_tool_execution_duration_seconds_count{gen_ai_tool_name="rare", error_type="QueryError"}: 0+1x30
  mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call", le="1.0"}: 0+99x30
  mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call", le="30.0"}: 0+100x30
  mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call", le="+Inf"}: 0+100x30
  mcp_server_operation_duration_seconds_count{gen_ai_tool_name="picky"}: 1x30
  mcp_server_operation_duration_seconds_count{gen_ai_tool_name="picky", error_type="tool_error"}: 0+1x30
  toolbox_catalog_reloads_total{outcome="failed"}: 1x30
  toolbox_operator_leader{pod="a"}: 1x30
  toolbox_operator_leader{pod="b"}: "0x30"
  toolbox_operator_pass_duration_seconds_count: 0+10x30
  toolbox_operator_objects{kind="Tool", ready="True"}: 5x30
ToolboxServerDown:
  up{job="toolbox-mcp", pod="a"}: "0x30"
ToolboxSourceDown:
  toolbox_source_up{toolbox_source_name="hotels"}: 1x20 0x10
ToolboxToolRejected:
  toolbox_tool_accepted{gen_ai_tool_name="search"}: 1x25 0x5
ToolboxToolFailing:
  toolbox_tool_execution_duration_seconds_count{gen_ai_tool_name="search", error_type="QueryError"}: 0+50x30
ToolboxToolFailing, on bad arguments:
  mcp_server_operation_duration_seconds_count{gen_ai_tool_name="picky", error_type="tool_error"}: 0+50x30
ToolboxToolNeverSucceeds:
  mcp_server_operation_duration_seconds_count{gen_ai_tool_name="picky"}: _x30
ToolboxCallsSlow:
  mcp_server_operation_duration_seconds_bucket{mcp_method_name="tools/call", le="1.0"}: 0+50x30
ToolboxReloadFailing:
  toolbox_catalog_reloads_total{outcome="failed"}: _x25 1x5
ToolboxTelemetryDropped:
  toolbox_telemetry_dropped_total{signal="traces"}: 0+100x30
ToolboxOperatorHasNoLeader:
  toolbox_operator_leader{pod="a"}: 1x20 0x10
ToolboxOperatorPassesFailing:
  toolbox_operator_pass_duration_seconds_count{error_type="TimeoutError"}: 0+10x30
ToolboxObjectsNotReady:
  toolbox_operator_objects{kind="Tool", ready="False"}: 1x30
