# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolboxresources.toolbox-operator.dev
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: ToolboxResource
    plural: toolboxresources
    singular: toolboxresource
    shortNames:
    - tbres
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
    - name: URI
      type: string
      jsonPath: .spec.uri
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'Content that a client can read: text, a file, a database''s schema or an MCP App.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: 'Content that a client can read: text, a file, a database''s schema or an MCP App.'
            type: object
            x-kubernetes-validations:
            - message: set uri or uriTemplate, not both
              rule: '!(has(self.uri) && has(self.uriTemplate))'
            - message: set text or textFrom, not both
              rule: '!(has(self.text) && has(self.textFrom))'
            properties:
              name:
                description: 'The name that clients see. Default: metadata.name.'
                type: string
                minLength: 1
              type:
                description: The resource type, such as text or file. Default text.
                type: string
              source:
                description: The source that the resource reads from.
                type: string
              uri:
                description: The address. Default <type>://<name>, or ui://<name>.
                type: string
              uriTemplate:
                description: An address with {variables}, for a template.
                type: string
              title:
                description: A name for people to read.
                type: string
              description:
                description: What the resource holds.
                type: string
              mimeType:
                description: The media type of the content.
                type: string
              annotations:
                description: Hints to clients.
                type: object
                properties:
                  priority:
                    description: How much the resource matters, from 0 to 1. Default 1.
                    type: number
                    minimum: 0
                    maximum: 1
                  audience:
                    description: Whom it is for.
                    type: array
                    items:
                      type: string
                      enum:
                      - user
                      - assistant
                  lastModified:
                    description: When it last changed, in RFC 3339 form.
                    type: string
              ui:
                description: 'The resource is an MCP App: HTML that a tool can be bound to. Default false.'
                type: boolean
              domain:
                description: The origin that hosts should give the App.
                type: string
              prefersBorder:
                description: Whether hosts should frame the App visibly.
                type: boolean
              permissions:
                description: What the App asks to use.
                type: array
                items:
                  type: string
                  enum:
                  - camera
                  - microphone
                  - geolocation
                  - clipboardWrite
              csp:
                description: The origins that the App may use.
                type: object
                properties:
                  connectDomains:
                    description: Origins that it may call.
                    type: array
                    items:
                      type: string
                  resourceDomains:
                    description: Origins of its scripts, styles and images.
                    type: array
                    items:
                      type: string
                  frameDomains:
                    description: Origins that it may frame.
                    type: array
                    items:
                      type: string
                  baseUriDomains:
                    description: Origins allowed as its base URI.
                    type: array
                    items:
                      type: string
              path:
                description: (file) The file, relative to the configuration. Not for a template.
                type: string
              allowedPaths:
                description: '(file) The folders that a template may read. Default: the configuration''s folder.'
                type: array
                items:
                  type: string
                nullable: true
              maxSize:
                description: (file) Cut the text after this many bytes. Default 5MiB.
                pattern: ^([0-9]{1,15}) ?([kKMG]i?)?B?$
                x-kubernetes-int-or-string: true
              text:
                description: (text) The content. With a uriTemplate, {{.name}} shows a variable.
                type: string
              textFrom:
                description: (text) Take the content from a ConfigMap.
                type: object
                required:
                - configMapKeyRef
                properties:
                  configMapKeyRef:
                    description: A key of a ConfigMap labelled source.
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
