{{- if .Values.crds.install }}
# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: prompts.toolbox-operator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: Prompt
    plural: prompts
    singular: prompt
    shortNames:
    - tbprompt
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
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Messages that a client can offer to its user.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Messages that a client can offer to its user.
            type: object
            properties:
              name:
                description: 'The name that clients see. Default: metadata.name.'
                type: string
                minLength: 1
              type:
                description: The prompt type. Default custom.
                type: string
              title:
                description: A name for people to read.
                type: string
              description:
                description: What the prompt is for.
                type: string
              messages:
                description: (custom) The turns of the prompt, in order.
                type: array
                minItems: 1
                items:
                  type: object
                  required:
                  - content
                  properties:
                    role:
                      description: Who says it. Default user.
                      type: string
                      enum:
                      - user
                      - assistant
                    content:
                      description: The text. {{ "{{" }}.name}} shows an argument.
                      type: string
              arguments:
                description: (custom) What the client fills in.
                type: array
                items:
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The argument's name.
                      type: string
                      minLength: 1
                    type:
                      description: The type of the value. Default string.
                      type: string
                      enum:
                      - string
                      - integer
                      - float
                      - boolean
                      - array
                      - map
                    description:
                      description: What the argument means.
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
              config:
                description: Further fields of a plugin's type, as in a tools.yaml.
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
            description: What the operator last found.
            default:
              observedGeneration: -1
{{- end }}
