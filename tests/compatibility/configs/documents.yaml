# Prompts, resources, an MCP App and groups, in a file that mixes both forms.
prompts:
  greet:
    description: Greets someone.
    messages:
      - content: Hello, {{.who}}{{if .title}} ({{.title}}){{end}}.
      - {role: assistant, content: Good day.}
    arguments:
      - {name: who, description: Whom to greet.}
      - {name: title, description: Their title., required: false}
  count:
    messages: [{content: "Count to {{.n}}."}]
    arguments: [{name: n, type: integer, description: How far., default: 3}]
  plain:
    messages: [{content: Say something.}]
---
kind: resource
name: note
type: text
title: A note
description: Something to know.
text: Breakfast is at {{seven}}.
annotations: {priority: 0.5, audience: [user], lastModified: "2024-01-02T03:04:05Z"}
---
kind: resource
name: rules
type: file
path: pages/rules.md
---
kind: resource
name: prices
type: text
uri: hotel://prices
mimeType: application/json
text: '{"single": 90}'
---
kind: resource
name: map
type: text
ui: true
text: <p>A map</p>
prefersBorder: true
permissions: [geolocation]
csp: {resourceDomains: ["https://tiles.example.com"]}
---
kind: resourceTemplate
name: pages
type: file
description: The pages.
uriTemplate: file://${FOLDER}/{path}
allowedPaths: ["${FOLDER}/pages"]
---
kind: tool
name: mapped
type: sqlite-sql
source: lite
description: Has an App.
statement: SELECT 1 AS v
ui: {resource: map}
---
kind: group
name: desk
description: For the front desk.
tools: [pause, mapped]
prompts: [greet]
resources: [note]
resourceTemplates: [pages]
ttlMs: 1000
cacheScope: private
---
kind: toolset
name: web
tools: [post, get]
