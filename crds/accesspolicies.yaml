# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: accesspolicies.toolbox-operator.dev
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: AccessPolicy
    plural: accesspolicies
    singular: accesspolicy
    shortNames:
    - tbpol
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
    - name: Dry-run
      type: boolean
      jsonPath: .spec.dryRun
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Rules about who may use what.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Rules about who may use what.
            type: object
            required:
            - rules
            properties:
              toolboxes:
                description: The Toolboxes that it applies to. Default all in the namespace.
                type: array
                minItems: 1
                items:
                  type: string
                  minLength: 1
                  maxLength: 253
                nullable: true
              description:
                description: Why the policy exists.
                type: string
              dryRun:
                description: Change no decision; log those that the policy would change. Default false.
                type: boolean
              rules:
                description: The rules; their order does not matter.
                type: array
                minItems: 1
                items:
                  type: object
                  required:
                  - effect
                  properties:
                    subjects:
                      description: Callers that match any entry. Allow rules need it; in a deny rule, unset is everyone.
                      type: array
                      minItems: 1
                      items:
                        type: object
                        properties:
                          authenticated:
                            description: True matches any verified caller, and false one with no token.
                            type: boolean
                            nullable: true
                          authService:
                            description: The AuthService that verified the token. With several, claims and groups
                              need it.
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
                            description: The caller is in one of these.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          serviceAccounts:
                            description: 'The caller is one of these: namespace/name or namespace/*.'
                            type: array
                            minItems: 1
                            items:
                              type: string
                              pattern: ^[a-z0-9-]+/([a-z0-9.-]+|\*)$
                            nullable: true
                      nullable: true
                    targets:
                      description: Applies to whatever matches any entry. Unset is everything.
                      type: array
                      minItems: 1
                      items:
                        type: object
                        properties:
                          tools:
                            description: Tools by name; * is all.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          prompts:
                            description: Prompts by name; * is all.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          resources:
                            description: Resources and resource templates by name; * is all.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          toolsets:
                            description: Members of these toolsets, on whatever route; * is any.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          sources:
                            description: What runs on these; * is any.
                            type: array
                            minItems: 1
                            items:
                              type: string
                            nullable: true
                          labels:
                            description: What has all these labels.
                            type: object
                            minProperties: 1
                            additionalProperties:
                              type: string
                            nullable: true
                          readOnly:
                            description: Whether the server knows that it cannot write. Annotations do not count.
                            type: boolean
                            nullable: true
                      nullable: true
                    name:
                      description: 'Shown in audit records. Default: its position, from 0.'
                      type: string
                      nullable: true
                    effect:
                      description: A matching deny beats every allow.
                      type: string
                      enum:
                      - allow
                      - deny
                    condition:
                      description: A CEL expression over claims, arguments and target. If it cannot be evaluated,
                        a deny rule matches and an allow rule does not.
                      type: string
                      maxLength: 2048
                      nullable: true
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
        required:
        - spec
