# A server that wants a bearer token with every request.
authServices:
  corp:
    kind: generic
    audience: toolbox
    authorizationServer: ${ISSUER}
    mcpEnabled: true
    scopesRequired: [read]
sources:
  lite: {kind: sqlite, database: ":memory:"}
tools:
  guarded: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v, authRequired: [corp]}
  scoped: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v, scopesRequired: [write]}
  claimed: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: Who., authServices: [{name: corp, field: sub}]}]}
