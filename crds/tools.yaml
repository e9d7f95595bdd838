# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tools.toolbox-operator.dev
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: Tool
    plural: tools
    singular: tool
    shortNames:
    - tbtool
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
    - name: Type
      type: string
      jsonPath: .spec.type
    - name: Source
      type: string
      jsonPath: .spec.source
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One thing that an agent can call.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One thing that an agent can call.
            type: object
            required:
            - type
            x-kubernetes-validations:
            - message: this type needs a source and a statement
              rule: '!(self.type in [''postgres-sql'', ''mysql-sql'', ''sqlite-sql'', ''duckdb-sql'']) || (has(self.source)
                && (has(self.statement) || has(self.steps)))'
            - message: this type needs a source, a method and a path
              rule: self.type != 'http' || (has(self.source) && has(self.method) && has(self.path))
            properties:
              name:
                description: 'The name that clients see. Default: metadata.name.'
                type: string
                pattern: ^[A-Za-z0-9_.-]{1,128}$
              type:
                description: The tool type, such as postgres-sql.
                type: string
              source:
                description: The source that the tool runs on.
                type: string
              title:
                description: A name for people to read.
                type: string
              description:
                description: What the tool does; the model reads this.
                type: string
              authRequired:
                description: Auth services that must accept the caller.
                type: array
                items:
                  type: string
                nullable: true
              authMode:
                description: Whether all of authRequired must accept the caller, or any one. Default all.
                type: string
                enum:
                - all
                - any
              scopesRequired:
                description: Scopes that the caller's token must have.
                type: array
                items:
                  type: string
                nullable: true
              annotations:
                description: Hints that replace the type's defaults.
                type: object
                properties:
                  readOnlyHint:
                    description: The tool changes nothing.
                    type: boolean
                  destructiveHint:
                    description: The tool may delete or overwrite.
                    type: boolean
                  idempotentHint:
                    description: A repeated call has no further effect.
                    type: boolean
                  openWorldHint:
                    description: The tool reaches outside systems.
                    type: boolean
              ui:
                description: The MCP App that shows the results.
                type: object
                required:
                - resource
                properties:
                  resource:
                    description: 'A resource with ui: true, or builtin:table.'
                    type: string
                  visibility:
                    description: Who may call the tool. Default model, app.
                    type: array
                    items:
                      type: string
                      enum:
                      - model
                      - app
              confirm:
                description: Ask a person before each call.
                type: object
                required:
                - message
                properties:
                  message:
                    description: The question. {{.name}} shows an argument.
                    type: string
                    minLength: 1
                  show:
                    description: Also show rows before and after, and commit only that effect. For SQL tools.
                    type: object
                    required:
                    - statement
                    properties:
                      statement:
                        description: One query.
                        type: string
                        minLength: 1
                      parameters:
                        description: What its placeholders take, in their order.
                        type: array
                        items:
                          type: string
                    nullable: true
                nullable: true
              limits:
                description: Limits that replace those of the source.
                type: object
                properties:
                  maxRows:
                    description: Most rows in a result. Default 10000.
                    type: integer
                    minimum: 1
                  maxBytes:
                    description: Most bytes in a result. Default 8MiB.
                    pattern: ^([0-9]{1,15}) ?([kKMG]i?)?B?$
                    x-kubernetes-int-or-string: true
                  timeout:
                    description: Longest a call may run. Default 30s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                  maxAffectedRows:
                    description: Most rows that a call may change; past it the call is rolled back.
                    type: integer
                    minimum: 1
                    nullable: true
                  maxCost:
                    description: On PostgreSQL and MySQL, refuse a caller's SQL whose estimate is higher.
                    type: integer
                    minimum: 1
              structuredContent:
                description: Also return rows as structuredContent, and publish an outputSchema. Default false.
                type: boolean
              resultFormat:
                description: Replaces the server's resultFormat.
                type: string
                enum:
                - blocks
                - array
                - table
              tests:
                description: Calls that the test command makes. No pod gets them.
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: What the test shows.
                      type: string
                      minLength: 1
                    arguments:
                      description: The call's arguments, secure ones included.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    claims:
                      description: Call as if a token with these claims had been verified. Default no token.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    expect:
                      description: Without it, the call must succeed.
                      type: object
                      properties:
                        rows:
                          description: Every row, in order, with all its columns.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        contains:
                          description: Some of the rows, in any order, each with some of its columns.
                          type: array
                          minItems: 1
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                        rowCount:
                          description: How many rows it returns.
                          type: integer
                          minimum: 0
                        rowsAffected:
                          description: How many rows a write says that it changed.
                          type: integer
                          minimum: 0
                        error:
                          description: Part of the message with which it fails.
                          type: string
                          minLength: 1
              statement:
                description: (*-sql) One SQL statement, with placeholders for parameters.
                type: string
              parameters:
                description: (*-sql) Values bound to the statement's placeholders, in order. They never become SQL
                  text.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
              templateParameters:
                description: (*-sql) Values written into the statement at {{.name}}. Restrict each one.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
              steps:
                description: '(*-sql) In place of statement: several, which run in one transaction.'
                type: array
                maxItems: 64
                items:
                  type: object
                  required:
                  - statement
                  properties:
                    name:
                      description: Lets later steps take name.column from its one row, as a parameter.
                      type: string
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                    statement:
                      description: One query, INSERT, UPDATE or DELETE.
                      type: string
                      minLength: 1
                    parameters:
                      description: What its placeholders take, in their order.
                      type: array
                      items:
                        type: string
                    expect:
                      description: What it must do, or all is rolled back.
                      type: object
                      properties:
                        rowsAffected:
                          description: How many rows it changes.
                          type: integer
                          minimum: 0
                        rowCount:
                          description: How many rows it returns.
                          type: integer
                          minimum: 0
                      nullable: true
                    otherwise:
                      description: What the caller is told if it does not.
                      type: string
              once:
                description: (*-sql) Apply a repeated call only once. Needs a journal.
                type: object
                properties:
                  within:
                    description: For how long the same call counts as a repeat. Default 600s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                nullable: true
              approval:
                description: (*-sql) Wait for a second person to approve. Needs a journal.
                type: object
                required:
                - approvers
                properties:
                  condition:
                    description: CEL over arguments and claims. Approval is needed unless it is false.
                    type: string
                    minLength: 1
                    maxLength: 2048
                  approvers:
                    description: Who may decide.
                    type: array
                    minItems: 1
                    items:
                      type: object
                      properties:
                        authService:
                          description: The AuthService that verified the token.
                          type: string
                          nullable: true
                        claims:
                          description: Each claim has this value, or is a list that holds it.
                          type: object
                          minProperties: 1
                          additionalProperties:
                            type: string
                          nullable: true
                        groups:
                          description: The person is in one of these.
                          type: array
                          minItems: 1
                          items:
                            type: string
                          nullable: true
                        allRows:
                          description: They decide for every caller, even one whose rows their own claims do not
                            reach. Default false.
                          type: boolean
                          nullable: true
                  within:
                    description: A proposal lapses this long after it was made. Default 86400s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                  show:
                    description: As confirm.show, for a tool without confirm.
                    type: object
                    required:
                    - statement
                    properties:
                      statement:
                        description: One query.
                        type: string
                        minLength: 1
                      parameters:
                        description: What its placeholders take, in their order.
                        type: array
                        items:
                          type: string
                    nullable: true
                nullable: true
              method:
                description: (http) The HTTP method.
                type: string
                enum:
                - GET
                - HEAD
                - POST
                - PUT
                - PATCH
                - DELETE
                - OPTIONS
                - TRACE
              path:
                description: (http) A template over pathParams, under the source's baseUrl. May hold a query.
                type: string
              headers:
                description: (http) Headers that add to or replace the source's.
                type: object
                additionalProperties:
                  type: string
              requestBody:
                description: (http) A template over bodyParams.
                type: string
              bodyFormat:
                description: '(http) In place of requestBody: send the given bodyParams as an object or a form.'
                type: string
                enum:
                - json
                - form
              pathParams:
                description: (http) Parameters that the path reads.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
              queryParams:
                description: (http) Parameters sent in the query.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value; any takes all JSON.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                      - any
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value; any takes all JSON.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                          - any
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
                    sentAs:
                      description: The API's name for it. Default its own.
                      type: string
                      minLength: 1
                    style:
                      description: deepObject sends a map or array in a query or form as name[key]=value.
                      type: string
                    nullable:
                      description: Send a null argument in a JSON body, and do not drop it. Default false.
                      type: boolean
              bodyParams:
                description: (http) Parameters that make up the body.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value; any takes all JSON.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                      - any
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value; any takes all JSON.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                          - any
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
                    sentAs:
                      description: The API's name for it. Default its own.
                      type: string
                      minLength: 1
                    style:
                      description: deepObject sends a map or array in a query or form as name[key]=value.
                      type: string
                    nullable:
                      description: Send a null argument in a JSON body, and do not drop it. Default false.
                      type: boolean
              headerParams:
                description: (http) Parameters sent as headers.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  - description
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value; any takes all JSON.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                      - any
                    description:
                      description: What the argument means; the model reads this.
                      type: string
                    required:
                      description: When false, a call may leave it out; SQL gets NULL. Default true.
                      type: boolean
                    default:
                      description: The value of an absent argument; makes it optional.
                      x-kubernetes-preserve-unknown-fields: true
                    allowedValues:
                      description: Values, or RE2 patterns that must match the whole value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    excludedValues:
                      description: Values, or RE2 patterns that may match no part of the value.
                      type: array
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      nullable: true
                    minValue:
                      description: The least value of an integer or float.
                      type: number
                    maxValue:
                      description: The greatest value of an integer or float.
                      type: number
                    escape:
                      description: Wrap a string in these marks, and double the closing mark inside it.
                      type: string
                      enum:
                      - single-quotes
                      - double-quotes
                      - backticks
                      - square-brackets
                    items:
                      description: The rules for each element of an array.
                      type: object
                      required:
                      - type
                      properties:
                        name:
                          description: A name for the elements; not shown to clients.
                          type: string
                        type:
                          description: The type of the value; any takes all JSON.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                          - array
                          - map
                          - any
                        description:
                          description: What the value means; the model reads this.
                          type: string
                        required:
                          description: Ignored on the elements of an array. Default true.
                          type: boolean
                        default:
                          description: Ignored on the elements of an array.
                          x-kubernetes-preserve-unknown-fields: true
                        allowedValues:
                          description: Values, or RE2 patterns that must match the whole value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        excludedValues:
                          description: Values, or RE2 patterns that may match no part of the value.
                          type: array
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          nullable: true
                        minValue:
                          description: The least value of an integer or float.
                          type: number
                        maxValue:
                          description: The greatest value of an integer or float.
                          type: number
                        escape:
                          description: Wrap a string in these marks, and double the closing mark inside it.
                          type: string
                          enum:
                          - single-quotes
                          - double-quotes
                          - backticks
                          - square-brackets
                        items:
                          description: The rules for each element of an array.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valueType:
                          description: The type of each value of a map. Any JSON when unset.
                          type: string
                          enum:
                          - string
                          - integer
                          - float
                          - boolean
                    valueType:
                      description: The type of each value of a map. Any JSON when unset.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                    authServices:
                      description: Fill the value from a claim of the first of these that the caller has a token
                        for.
                      type: array
                      items:
                        type: object
                        required:
                        - name
                        - field
                        properties:
                          name:
                            description: The AuthService that verifies the token.
                            type: string
                          field:
                            description: The claim to take the value from.
                            type: string
                      nullable: true
                    secure:
                      description: The application supplies the value in secureArguments; the model never sees it.
                        Default false.
                      type: boolean
                    valueFromParam:
                      description: Copy the value of the named parameter, and hide this one from clients.
                      type: string
                    embeddedBy:
                      description: Replace the string with its vector from this embedding model.
                      type: string
                    header:
                      description: Clients repeat the value in the header Mcp-Param-<header>, for gateways to route
                        on.
                      type: string
                      pattern: ^[A-Za-z0-9!#$%&'*+.^_`|~-]+$
                    sentAs:
                      description: The API's name for it. Default its own.
                      type: string
                      minLength: 1
                    style:
                      description: deepObject sends a map or array in a query or form as name[key]=value.
                      type: string
                    nullable:
                      description: Send a null argument in a JSON body, and do not drop it. Default false.
                      type: boolean
              timeout:
                description: (wait) Above 30s, it raises the default limits.timeout.
                type: string
                pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
              config:
                description: Further fields of a delegated or plugin type, as in a tools.yaml.
                type: object
                x-kubernetes-preserve-unknown-fields: true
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
              reads:
                description: The tables and views that its statement reads.
                type: array
                items:
                  type: string
              writes:
                description: The tables and views that its statement writes.
                type: array
                items:
                  type: string
              columns:
                description: The columns of its result.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - type
                  properties:
                    name:
                      description: The column's name.
                      type: string
                    type:
                      description: Its type, in the database's words.
                      type: string
            description: What the operator last found.
            default:
              observedGeneration: -1
        required:
        - spec
