{{- if .Values.crds.install }}
# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: authservices.toolbox-operator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: AuthService
    plural: authservices
    singular: authservice
    shortNames:
    - tbauth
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
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: An issuer of the tokens that callers identify themselves with.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An issuer of the tokens that callers identify themselves with.
            type: object
            required:
            - type
            properties:
              name:
                description: 'Tools refer to this; its header is <name>_token. Default: metadata.name.'
                type: string
                minLength: 1
              type:
                description: 'The kind of provider: generic, google or kubernetes.'
                type: string
                enum:
                - generic
                - google
                - kubernetes
              mcpEnabled:
                description: 'Every request needs an Authorization: Bearer token from this or another such service.
                  Default false, and true for the kubernetes type.'
                type: boolean
                nullable: true
              scopesRequired:
                description: Scopes that every token must have.
                type: array
                items:
                  type: string
                  pattern: ^[!#-\[\]-~]+$
                nullable: true
              scopesAdvertised:
                description: 'Scopes that clients should ask the provider for. Default: scopesRequired.'
                type: array
                items:
                  type: string
                  pattern: ^[!#-\[\]-~]+$
              audiences:
                description: Further audiences that a token may be for.
                type: array
                items:
                  type: string
                  minLength: 1
              refuseIdTokens:
                description: Accept a JWT only if it is marked as an access token. Default false.
                type: boolean
                nullable: true
              groupsClaim:
                description: The claim that lists the caller's groups. Dots reach into nested claims. Default groups.
                type: string
              audience:
                description: '(generic) A token''s aud claim must include this. (google) A token''s aud claim must
                  be this. Default: clientId. (kubernetes) The audience that pods request their token for.'
                type: string
              audienceClaim:
                description: (generic) The claim that holds the audience. Cognito's access tokens need client_id.
                  Default aud.
                type: string
                enum:
                - aud
                - client_id
              issuers:
                description: (generic) Further iss values that the provider's keys sign for, such as Entra ID's
                  v1 issuer.
                type: array
                items:
                  type: string
                  minLength: 1
              authorizationServer:
                description: (generic) The issuer's URL; its metadata leads to its keys.
                type: string
                maxLength: 2048
              ca:
                description: (generic) PEM certificates that sign the provider's own.
                type: string
              introspectionEndpoint:
                description: '(generic) Where opaque tokens are checked. Default: the one in the provider''s metadata.'
                type: string
                maxLength: 2048
              introspectionMethod:
                description: (generic) How the token is sent there. Default POST.
                type: string
                enum:
                - POST
                - GET
              introspectionParamName:
                description: (generic) The parameter that carries the token. Default token.
                type: string
              introspectionClientId:
                description: (generic) The client that introspects.
                type: string
              clientId:
                description: (google) The OAuth client that tokens are issued to.
                type: string
              configFrom:
                description: Fields whose values come from Secrets, and reach no ConfigMap.
                type: array
                maxItems: 64
                items:
                  type: object
                  required:
                  - path
                  - secretKeyRef
                  properties:
                    path:
                      description: The field to set, such as host or headers.X-Api-Key. Write \. for a dot in a
                        key.
                      type: string
                      minLength: 1
                      maxLength: 256
                    secretKeyRef:
                      description: The Secret's key that holds the value.
                      type: object
                      required:
                      - name
                      - key
                      properties:
                        name:
                          description: The object's name.
                          type: string
                          minLength: 1
                          maxLength: 253
                        key:
                          description: The key that holds the value.
                          type: string
                          minLength: 1
                          maxLength: 253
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
{{- end }}
