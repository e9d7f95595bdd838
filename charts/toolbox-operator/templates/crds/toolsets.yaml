{{- if .Values.crds.install }}
# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolsets.toolbox-operator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: Toolset
    plural: toolsets
    singular: toolset
    shortNames:
    - tbset
    categories:
    - toolbox-operator
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Tools
      type: integer
      jsonPath: .status.tools
    - name: URL
      type: string
      jsonPath: .status.url
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Tools, prompts and resources that are served together at one address.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Tools, prompts and resources that are served together at one address.
            type: object
            properties:
              name:
                description: 'It is served at /mcp/<name>. Default: metadata.name.'
                type: string
                pattern: ^[A-Za-z0-9_-]{0,128}$
              description:
                description: What the group is for.
                type: string
                maxLength: 4096
              tools:
                description: Its tools, in the order that they are listed.
                type: array
                items:
                  type: string
              prompts:
                description: Its prompts.
                type: array
                items:
                  type: string
              resources:
                description: Its resources.
                type: array
                items:
                  type: string
              discovery:
                description: With search, clients see only find_tools, call_tool and the pinned tools. Default list.
                type: string
                enum:
                - list
                - search
              pinned:
                description: 'Tools that stay listed with discovery: search.'
                type: array
                items:
                  type: string
              ttlMs:
                description: How long clients may cache its lists, in milliseconds. Default 300000.
                type: integer
                minimum: 0
              cacheScope:
                description: Whether callers may share cached lists. Always private with authentication. Default
                  public.
                type: string
                enum:
                - public
                - private
              selector:
                description: Adds the Tools, Prompts and ToolboxResources with these labels.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all have these values.
                    type: object
                    additionalProperties:
                      type: string
                    nullable: true
                  matchExpressions:
                    description: Tests that must all pass.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                      properties:
                        key:
                          description: The label.
                          type: string
                        operator:
                          description: How to test it.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: The values, for In and NotIn.
                          type: array
                          items:
                            type: string
                          nullable: true
                    nullable: true
                nullable: true
              prebuilt:
                description: Adds the ready-made tools for a database.
                type: object
                required:
                - source
                properties:
                  source:
                    description: A postgres, mysql, sqlite or duckdb Source.
                    type: string
                    minLength: 1
                    maxLength: 253
                  toolset:
                    description: One of the engine's toolsets, such as explore. Default all but explore.
                    type: string
                  prefix:
                    description: Put before each tool's name, for a second database.
                    type: string
                    pattern: ^[A-Za-z0-9_.-]{0,64}$
          status:
            type: object
            properties:
              observedGeneration:
                description: The generation that the status is about. Default -1.
                type: integer
              conditions:
                description: Whether it is ready, and if not, why.
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  properties:
                    type:
                      description: Ready; and beside Ready=False, either Stalled or Reconciling.
                      type: string
                    status:
                      description: Whether the condition holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, as one word.
                      type: string
                    message:
                      description: What is wrong, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The generation that this is about.
                      type: integer
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      type: string
              warnings:
                description: What works but deserves a look.
                type: array
                items:
                  type: string
              servedBy:
                description: The Toolboxes whose catalog holds it.
                type: array
                items:
                  type: object
                  required:
                  - toolbox
                  - url
                  properties:
                    toolbox:
                      description: The Toolbox's name.
                      type: string
                    url:
                      description: The MCP endpoint in that Toolbox.
                      type: string
              url:
                description: The MCP endpoint to give an agent.
                type: string
              tools:
                description: How many tools it serves.
                type: integer
              tokens:
                description: About how much of a model's context its tool list takes.
                type: integer
            description: What the operator last found.
            default:
              observedGeneration: -1
{{- end }}
