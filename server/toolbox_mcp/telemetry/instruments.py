"""Every metric of both programs. Label values come from the catalog or from code, never from a caller."""

from toolbox_mcp.telemetry.metrics import Counter, Gauge, Histogram, Sum

OPERATION_DURATION = Histogram(
    "mcp.server.operation.duration",
    "Time to answer an MCP request.",
    "mcp.method.name",
    "mcp.protocol.version",
    "network.transport",
    "toolset.name",
    "gen_ai.tool.name",
    "gen_ai.prompt.name",
    "error.type",
)
SESSION_DURATION = Histogram(
    "mcp.server.session.duration", "Length of an SSE or stdio session.", "network.transport", "toolset.name"
)
ACTIVE_SESSIONS = Sum(
    "toolbox.server.mcp.active_sessions", "Open SSE and stdio sessions.", "network.transport", "toolset.name"
)
HTTP_REJECTIONS = Counter(
    "toolbox.server.mcp.rejections",
    "MCP requests answered with an HTTP error status.",
    "http.response.status_code",
)
EXECUTION_DURATION = Histogram(
    "toolbox.tool.execution.duration", "Time that a tool ran.", "gen_ai.tool.name", "error.type"
)
QUERY_DURATION = Histogram(
    "db.client.operation.duration",
    "Time that a database query took.",
    "db.system.name",
    "toolbox.source.name",
    "db.namespace",
    "server.address",
    "server.port",
    "db.response.status_code",
    "error.type",
)
CATALOG_RELOADS = Counter("toolbox.catalog.reloads", "Attempts to load a changed catalog.", "outcome")
CATALOG_OBJECTS = Gauge("toolbox.catalog.objects", "Definitions in the served catalog.", "kind", "state")
TOOL_SERVED = Gauge("toolbox.tool.served", "1 for each tool in the served catalog.", "gen_ai.tool.name")
TOOL_ACCEPTED = Gauge("toolbox.tool.accepted", "1 if its source accepts the tool.", "gen_ai.tool.name")
SOURCE_UP = Gauge("toolbox.source.up", "1 if the source answered its last check.", "toolbox.source.name")
PROPOSALS_WAITING = Gauge(
    "toolbox.proposals.waiting", "Proposals that wait for an approver.", "toolbox.source.name"
)
SHARED_STATE_UP = Gauge("toolbox.shared_state.up", "1 if sharedState answers; absent where none is set.")

PASS_DURATION = Histogram(
    "toolbox.operator.pass.duration", "Time to bring one namespace up to date.", "error.type"
)
OPERATOR_WRITES = Counter("toolbox.operator.writes", "Writes to the Kubernetes API.", "kind")
OPERATOR_OBJECTS = Gauge(
    "toolbox.operator.objects", "Objects by their Ready condition.", "k8s.namespace.name", "kind", "ready"
)
OPERATOR_LEADER = Gauge("toolbox.operator.leader", "1 on the replica that holds the Lease.")

DROPPED = Counter("toolbox.telemetry.dropped", "Spans, logs and metrics that were lost.", "signal")
