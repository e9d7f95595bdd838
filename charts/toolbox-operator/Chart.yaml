apiVersion: v2
name: toolbox-operator
description: Turns Sources, Tools and Toolsets into MCP endpoints that give AI agents narrow, safe access to databases.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [mcp, agents, database, operator]
annotations:
  artifacthub.io/license: Apache-2.0
  artifacthub.io/operator: "true"
