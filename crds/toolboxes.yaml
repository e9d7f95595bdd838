# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: toolboxes.toolbox-operator.dev
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: Toolbox
    plural: toolboxes
    singular: toolbox
    shortNames:
    - tb
    categories:
    - toolbox-operator
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Pods
      type: integer
      jsonPath: .status.readyReplicas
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
        description: One deployment of the MCP server.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: One deployment of the MCP server.
            type: object
            x-kubernetes-validations:
            - message: set replicas or autoscaling, not both
              rule: '!(has(self.replicas) && has(self.autoscaling))'
            properties:
              replicas:
                description: How many pods. Unset leaves it to the Deployment, which starts with 1.
                type: integer
                minimum: 0
                maximum: 1000
              autoscaling:
                description: Scale by CPU, instead of setting replicas.
                type: object
                required:
                - maxReplicas
                x-kubernetes-validations:
                - message: minReplicas must not be above maxReplicas
                  rule: '!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas'
                properties:
                  minReplicas:
                    description: The fewest pods. Default 1.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  maxReplicas:
                    description: The most pods.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  targetCPUUtilization:
                    description: The server's average use of CPU to aim for, in percent of its request. Default
                      80.
                    type: integer
                    minimum: 1
                    maximum: 10000
              selector:
                description: The Tools, Toolsets, Prompts, resources and Sources to serve. Default all.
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
              suspend:
                description: Leave the pods and their catalog as they are, policies included. Default false.
                type: boolean
              image:
                description: The server's image. Default the operator's.
                type: string
              imagePullPolicy:
                description: As in a container. Default IfNotPresent.
                type: string
                enum:
                - Always
                - IfNotPresent
                - Never
              imagePullSecrets:
                description: As in a Pod.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              resources:
                description: The server container's requests and limits.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              podTemplate:
                description: Merged into the pod template; lists merge by name. The container is named server.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dataVolumes:
                description: The only files that Sources and resources can reach.
                type: array
                maxItems: 32
                items:
                  type: object
                  required:
                  - name
                  x-kubernetes-validations:
                  - message: set exactly one of persistentVolumeClaim, configMap, emptyDir, image, csi, nfs
                    rule: '[has(self.persistentVolumeClaim), has(self.configMap), has(self.emptyDir), has(self.image),
                      has(self.csi), has(self.nfs)].filter(x, x).size() == 1'
                  properties:
                    name:
                      description: It is mounted at /data/<name>.
                      type: string
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      maxLength: 58
                    readOnly:
                      description: Mount it read-only. Default true.
                      type: boolean
                      nullable: true
                    persistentVolumeClaim:
                      description: As in a Pod's volume.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    configMap:
                      description: As in a Pod's volume.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    emptyDir:
                      description: As in a Pod's volume. Each pod has its own.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: As in a Pod's volume.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    csi:
                      description: As in a Pod's volume.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nfs:
                      description: As in a Pod's volume.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              delegatedTypes:
                description: The delegated source types that authors may use.
                type: array
                items:
                  type: string
              service:
                description: The Service.
                type: object
                properties:
                  type:
                    description: Any other than ClusterIP exposes the Toolbox outside the cluster. Default ClusterIP.
                    type: string
                    enum:
                    - ClusterIP
                    - NodePort
                    - LoadBalancer
                  annotations:
                    description: Annotations to put on it.
                    type: object
                    additionalProperties:
                      type: string
                  sessionAffinity:
                    description: ClientIP keeps a client on one pod, which the SSE transport needs. Default None.
                    type: string
                    enum:
                    - None
                    - ClientIP
                  loadBalancerSourceRanges:
                    description: CIDR ranges that a LoadBalancer admits. The NetworkPolicy admits them too.
                    type: array
                    items:
                      type: string
              networkPolicy:
                description: Who can connect.
                type: object
                properties:
                  enabled:
                    description: Admit only the Toolbox's namespace and the peers below. Default true.
                    type: boolean
                  allowFrom:
                    description: More NetworkPolicy peers that may call it.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  metricsFrom:
                    description: NetworkPolicy peers, such as Prometheus, that may reach the admin port.
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
              tls:
                description: Serve HTTPS. A renewed certificate needs no restart.
                type: object
                required:
                - secretRef
                properties:
                  secretRef:
                    description: tls.crt and tls.key, in a Secret labelled toolbox.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                        minLength: 1
                        maxLength: 253
              ingress:
                description: Expose the Toolbox through an Ingress.
                type: object
                required:
                - host
                properties:
                  host:
                    description: The public host name.
                    type: string
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    maxLength: 253
                  className:
                    description: The IngressClass. Default the cluster's.
                    type: string
                  tlsSecretName:
                    description: The Secret with the host's certificate.
                    type: string
                  annotations:
                    description: Annotations to put on it.
                    type: object
                    additionalProperties:
                      type: string
              httpRoute:
                description: Expose the Toolbox through the Gateway API.
                type: object
                required:
                - host
                - parentRefs
                properties:
                  host:
                    description: The public host name.
                    type: string
                    pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                    maxLength: 253
                  parentRefs:
                    description: The Gateways, as in an HTTPRoute.
                    type: array
                    minItems: 1
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  timeouts:
                    description: Give the route a timeout that fits the longest call. Needs Gateway API 1.2. Default
                      true.
                    type: boolean
                  annotations:
                    description: Annotations to put on it.
                    type: object
                    additionalProperties:
                      type: string
              allowUnauthenticated:
                description: Go on without asking for a token, though the Toolbox is exposed or used to ask for
                  one. Default false.
                type: boolean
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
              resultFormat:
                description: 'blocks: one content block for each row. array: one block with a JSON array. table:
                  one block with columns and rows, in fewer tokens. Default array.'
                type: string
                enum:
                - blocks
                - array
                - table
              unknownArguments:
                description: What to do with an unknown argument. A likely typo is always refused, and the extras
                  that known clients add never are. Default refuse.
                type: string
                enum:
                - ignore
                - refuse
              limits:
                description: Caps on the limits of every source and tool.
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
              access:
                description: 'Open allows what no rule matches, and Policy refuses it. Allow rules need Policy.
                  Default: Open until the Toolbox is exposed or its namespace has an AuthService or AccessPolicy,
                  and Policy from then on.'
                type: string
                enum:
                - Open
                - Policy
              rateLimits:
                description: Limits on how often calls are made.
                type: array
                items:
                  type: object
                  required:
                  - requests
                  properties:
                    subjects:
                      description: Callers that match any entry. Unset is everyone, even anonymous.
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
                    requests:
                      description: How many calls fit in one period.
                      type: integer
                      minimum: 1
                      maximum: 1000000000
                    period:
                      description: The period. Default 1m.
                      type: string
                      pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                      nullable: true
                    per:
                      description: 'What gets a count of its own: caller, tool, both, or [] for one count. Default
                        caller.'
                      type: array
                      items:
                        type: string
                        enum:
                        - caller
                        - tool
                      nullable: true
                nullable: true
              sharedState:
                description: A Valkey or Redis server, so that rate limits and confirmations span replicas.
                type: object
                required:
                - url
                properties:
                  url:
                    description: redis://HOST[:PORT][/DATABASE], or rediss:// for TLS. A password is set apart from
                      it.
                    type: string
                    pattern: ^[^@?]+$
                    maxLength: 2048
                  username:
                    description: 'The ACL user. Default: the server''s default user.'
                    type: string
                  ca:
                    description: PEM certificates that sign the server's own.
                    type: string
              screening:
                description: Checks on arguments and results.
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: 'Shown in refusals and audit records. Default: its position.'
                      type: string
                      nullable: true
                    targets:
                      description: Screens whatever matches any entry. Unset is everything.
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
                    exempt:
                      description: Callers that the rule does not apply to.
                      type: array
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
                    applyTo:
                      description: arguments, results or both. Results include error text. Default results.
                      type: array
                      minItems: 1
                      items:
                        type: string
                        enum:
                        - arguments
                        - results
                      nullable: true
                    maskColumns:
                      description: Columns and JSON fields, at any depth and in any case, whose values are hidden.
                      type: array
                      items:
                        type: string
                      nullable: true
                    detect:
                      description: 'Built-in patterns: e-mail addresses, card numbers, and common key formats.'
                      type: array
                      items:
                        type: string
                        enum:
                        - email
                        - card
                        - key
                      nullable: true
                    patterns:
                      description: Your own patterns, in RE2 syntax.
                      type: array
                      items:
                        type: string
                        maxLength: 2048
                      nullable: true
                    action:
                      description: Whether a match of detect or patterns is replaced, or fails the call. Default
                        redact.
                      type: string
                      enum:
                      - redact
                      - block
                      nullable: true
                    webhook:
                      description: Ask a webhook for a verdict.
                      type: object
                      required:
                      - url
                      properties:
                        timeout:
                          description: Longest wait for a verdict. Default 5s.
                          type: string
                          pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                          nullable: true
                        failOpen:
                          description: Let the call go on when the scanner gives no verdict. Default false.
                          type: boolean
                          nullable: true
                        url:
                          description: Where the content is posted.
                          type: string
                          maxLength: 2048
                        headers:
                          description: Headers to send, such as Authorization.
                          type: object
                          additionalProperties:
                            type: string
                          nullable: true
                        ca:
                          description: PEM certificates that sign the webhook's own.
                          type: string
                          nullable: true
                      nullable: true
                    modelArmor:
                      description: Ask Model Armor for a verdict.
                      type: object
                      required:
                      - template
                      properties:
                        timeout:
                          description: Longest wait for a verdict. Default 5s.
                          type: string
                          pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                          nullable: true
                        failOpen:
                          description: Let the call go on when the scanner gives no verdict. Default false.
                          type: boolean
                          nullable: true
                        template:
                          description: projects/PROJECT/locations/LOCATION/templates/TEMPLATE.
                          type: string
                          pattern: ^projects/[a-z0-9:.-]+/locations/[a-z0-9-]+/templates/[A-Za-z0-9_-]+$
                        endpoint:
                          description: Default https://modelarmor.LOCATION.rep.googleapis.com.
                          type: string
                          maxLength: 2048
                          nullable: true
                      nullable: true
                nullable: true
              audit:
                description: The record of calls and refusals.
                type: object
                properties:
                  enabled:
                    description: Write the records. Default true.
                    type: boolean
                  arguments:
                    description: Include argument values. Secure ones are never included. Default false.
                    type: boolean
                  statements:
                    description: Include SQL that the caller wrote, whole. Default false.
                    type: boolean
                  required:
                    description: Refuse reads too, and not only writes, while the log cannot be written. Default
                      false.
                    type: boolean
              telemetry:
                description: Where traces, metrics and logs go.
                type: object
                properties:
                  otlp:
                    description: The collector to export to.
                    type: object
                    required:
                    - endpoint
                    properties:
                      endpoint:
                        description: A URL such as http://collector:4318, or host:port for TLS.
                        type: string
                        maxLength: 2048
                      protocol:
                        description: How to send. Default http/protobuf.
                        type: string
                        enum:
                        - http/protobuf
                        - grpc
                      signals:
                        description: What to send. Default all three.
                        type: array
                        items:
                          type: string
                          enum:
                          - traces
                          - metrics
                          - logs
                      headersSecretRef:
                        description: A Secret labelled toolbox, each of whose keys is a header to send.
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                      caSecretRef:
                        description: The authorities to trust, in a Secret labelled ca or toolbox.
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                          key:
                            description: The key that holds the PEM text. Default ca.crt.
                            type: string
                  sampling:
                    description: Which traces to export. Default all.
                    type: object
                    properties:
                      ratio:
                        description: The share of traces to keep, from 0 to 1. Default 1.
                        type: number
                        minimum: 0
                        maximum: 1
                      followCaller:
                        description: A caller's traceparent decides for its own trace, in place of the ratio. Default
                          true.
                        type: boolean
              publicUrl:
                description: The address at which clients reach the server.
                type: string
                pattern: ^https?://[^\s\"\\]+$
              keepLastGood:
                description: Go on serving a tool's last good version while an edit is unchecked or faulty. Default
                  false.
                type: boolean
              searchEmbeddings:
                description: An embedding model of the type openai, for searches of tools and schemas.
                type: string
              ui:
                description: Serve the web UI at /ui. Default false.
                type: boolean
              allowedOrigins:
                description: Browser origins that may call the server.
                type: array
                items:
                  type: string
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
              url:
                description: The MCP endpoint with every tool, inside the cluster.
                type: string
              externalUrl:
                description: The same from outside, where the operator knows it.
                type: string
              audience:
                description: The audience of ServiceAccount tokens for this Toolbox.
                type: string
              access:
                description: The access mode in force.
                type: string
                enum:
                - Open
                - Policy
              admits:
                description: Who the NetworkPolicy lets connect.
                type: array
                items:
                  type: string
              revision:
                description: The revision of the rendered catalog.
                type: string
              tools:
                description: How many tools the catalog holds.
                type: integer
              replicas:
                description: How many pods there are.
                type: integer
              readyReplicas:
                description: How many of them are ready.
                type: integer
              selector:
                description: The label selector of the pods, for autoscalers.
                type: string
            description: What the operator last found.
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z0-9]([a-z0-9-]{0,53}[a-z0-9])?$')
          message: a Toolbox's name is part of a Service's, so it has at most 55 characters and no dot
