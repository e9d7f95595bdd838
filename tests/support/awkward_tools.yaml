# A tools.yaml with most of what makes an import hard.
sources:
  My DB:
    kind: postgres
    host: ${PG_HOST:127.0.0.1}
    port: ${PG_PORT}
    database: postgres
    user: postgres
    password: ${PG_PASSWORD}
    connectTimeout: "5"
  scratch: {kind: sqlite, database: ":memory:"}
  api:
    kind: http
    baseUrl: https://api.example.com/
    headers: {Accept: application/json, X.Api.Key: canary-key}
    queryParams: {appid: canary-app}
authServices:
  Corp_SSO: {kind: generic, audience: toolbox, authorizationServer: "https://sso.example.com"}
tools:
  a_b:
    kind: postgres-sql
    source: My DB
    description: Underscore.
    statement: SELECT 'a_b' AS tool, $1::int AS y
    parameters:
      - {name: y, type: integer, description: 2024, minValue: "1", default: 7}
  a-b:
    kind: sqlite-sql
    source: scratch
    description: Hyphen.
    statement: |
      SELECT 'a-b' AS tool
    parameters:
  A.B:
    kind: sqlite-sql
    source: scratch
    description: Dot.
    statement: SELECT ? AS user
    authRequired: [Corp_SSO]
    parameters:
      - {name: user, type: string, description: Who., authServices: [{name: Corp_SSO, field: sub}]}
  whoAmI:
    kind: http
    source: api
    description: Asks the API.
    method: get
    path: me
    headers: {Authorization: "Bearer ${API_TOKEN}"}
prompts:
  Say hello:
    description: Greets.
    messages: [{content: "Hello, {{.who}}."}]
    arguments: [{name: who, description: Whom to greet.}]
resources:
  read_me: {type: text, description: A note., text: "yes"}
groups:
  All_Of_It: {tools: [a_b, a-b, A.B], prompts: [Say hello], resources: [read_me]}
