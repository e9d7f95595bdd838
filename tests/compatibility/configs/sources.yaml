# Each native source type, in the flat form.
kind: source
name: pg
type: postgres
host: 127.0.0.1
port: ${PG_PORT}
database: ${PG_DATABASE}
user: postgres
password: ${PG_PASSWORD}
queryParams: {sslmode: disable}
---
kind: source
name: my
type: mysql
host: 127.0.0.1
port: "${MYSQL_PORT}"
database: ${MYSQL_DATABASE}
user: admin
password: ${MYSQL_PASSWORD}
queryTimeout: 10s
---
kind: source
name: api
type: http
baseUrl: ${API}/base/
allowedIpRanges: [127.0.0.1]
queryParams: {lang: en}
---
kind: tool
name: pg_sql
type: postgres-execute-sql
source: pg
description: Runs SQL.
---
kind: tool
name: my_sql
type: mysql-execute-sql
source: my
description: Runs SQL.
---
kind: tool
name: lite_sql
type: sqlite-execute-sql
source: lite
description: Runs SQL.
---
kind: tool
name: pg_hotels
type: postgres-sql
source: pg
description: Finds hotels.
statement: |
  SELECT id, name FROM hotels
  WHERE ($1::text IS NULL OR name ILIKE '%' || $1 || '%') AND id = ANY ($2) ORDER BY id;
parameters:
  - {name: name, type: string, description: Part of the name., required: false}
  - {name: ids, type: array, description: The ids., items: {name: id, type: integer, description: An id.}}
---
kind: tool
name: pg_typed
type: postgres-sql
source: pg
description: Binds strings to other types.
statement: SELECT name, $3::jsonb AS j FROM hotels WHERE opened = $1 AND id = $2
parameters:
  - {name: day, type: string, description: A date.}
  - {name: id, type: string, description: An id.}
  - {name: j, type: string, description: JSON text., default: "{}"}
---
kind: tool
name: pg_map
type: postgres-sql
source: pg
description: Binds a map, a float and a boolean.
statement: SELECT $1::jsonb AS m, $2::float8 AS f, $3::boolean AS b
parameters:
  - {name: m, type: map, description: Anything.}
  - {name: f, type: float, description: A number., default: 0.5}
  - {name: b, type: boolean, description: A switch., default: true}
---
kind: tool
name: pg_grid
type: postgres-sql
source: pg
description: Has an array literal.
statement: SELECT cardinality('{{1,2},{3,4}}'::int[]) AS v
---
kind: tool
name: pg_views
type: postgres-list-views
source: pg
description: Lists views.
---
kind: tool
name: my_hotels
type: mysql-sql
source: my
description: Finds hotels.
statement: SELECT id, name FROM {{.table}} WHERE id >= ? AND name LIKE ? ORDER BY id LIMIT ?
parameters:
  - {name: id, type: integer, description: The least id.}
  - {name: name, type: string, description: A pattern., default: "%"}
  - {name: limit, type: integer, description: Most rows., default: 10}
templateParameters:
  - {name: table, type: string, description: The table., default: hotels, escape: backticks}
---
kind: tool
name: get
type: http
source: api
description: Reads.
method: GET
path: users/{{.id}}
pathParams: [{name: id, type: string, description: An id.}]
queryParams:
  - {name: n, type: float, description: A number., required: false}
  - {name: tags, type: array, description: Tags., required: false, items: {name: t, type: string, description: A tag.}}
headerParams: [{name: X-Own, type: string, description: A header., default: none}]
---
kind: tool
name: post
type: http
source: api
description: Writes.
method: POST
path: /base/notes
headers: {Content-Type: application/json}
requestBody: '{"title": "{{.title}}", "more": {{json .more}}}'
bodyParams:
  - {name: title, type: string, description: The title.}
  - {name: more, type: map, description: Anything., required: false}
---
kind: tool
name: pause
type: wait
description: Waits.
timeout: 5s
