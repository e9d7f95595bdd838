{{- if .Values.crds.install }}
# Generated from operator/toolbox_operator/api by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sources.toolbox-operator.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: toolbox-operator.dev
  scope: Namespaced
  names:
    kind: Source
    plural: sources
    singular: source
    shortNames:
    - tbsrc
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
    - name: Read-only
      type: boolean
      jsonPath: .spec.readOnly
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: A database or API that Tools run on.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A database or API that Tools run on.
            type: object
            required:
            - type
            x-kubernetes-validations:
            - message: credentials.managed needs the type postgres or mysql
              rule: '!has(self.credentials) || !has(self.credentials.managed) || self.type in [''postgres'', ''mysql'']'
            - message: set readOnly or credentials.managed.write, not both
              rule: '!(has(self.readOnly) && self.readOnly && has(self.credentials) && has(self.credentials.managed)
                && has(self.credentials.managed.write) && size(self.credentials.managed.write) > 0)'
            - message: credentials.managed.rows needs the type postgres, since MySQL has no row security
              rule: '!(has(self.credentials) && has(self.credentials.managed) && has(self.credentials.managed.rows))
                || self.type == ''postgres'''
            - message: set claimSettings or credentials.managed.rows, not both
              rule: '!(has(self.credentials) && has(self.credentials.managed) && has(self.credentials.managed.rows)
                && has(self.claimSettings) && size(self.claimSettings) > 0)'
            properties:
              type:
                description: The source type, such as postgres.
                type: string
              readOnly:
                description: Refuse every write, or with false allow all. By default, fixed statements may write
                  and SQL that a caller writes may not.
                type: boolean
                nullable: true
              limits:
                description: Limits for this source's tools.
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
              checkInterval:
                description: (postgres, mysql, sqlite, duckdb) How often to look for drift. With never, only after
                  a call has failed. Default 10s.
                type: string
                pattern: ^(never|(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+)$
              sqlCommenter:
                description: (postgres, mysql, sqlite, duckdb) Begin statements with a comment that names the caller,
                  tool and trace.
                type: boolean
              pool:
                description: (postgres, mysql, sqlite, duckdb) The connection pool.
                type: object
                properties:
                  maxConnections:
                    description: Most connections in each server process. Default 10.
                    type: integer
                    minimum: 1
                    maximum: 1000
                  acquireTimeout:
                    description: How long a call waits for a connection before it is told that the source is busy.
                      Default 5s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                  idleTimeout:
                    description: Close a connection that is unused for this long. Default 300s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                  maxLifetime:
                    description: Reconnect at this age, between calls, in case the host's address has changed. Default
                      1800s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
              journal:
                description: (postgres, mysql, sqlite, duckdb) Records writes, for once and approval.
                type: object
                properties:
                  table:
                    description: Its name, in lower case, with a schema or without. Default toolbox_journal.
                    type: string
                    pattern: ^([a-z_][a-z0-9_]{0,62}\.)?[a-z_][a-z0-9_]{0,62}$
                  keep:
                    description: Delete an entry at this age. Default 2.592e+06s.
                    type: string
                    pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                nullable: true
              host:
                description: (postgres) The server's name or address. (mysql) The server's name or address, or its
                  socket's path.
                type: string
                minLength: 1
              port:
                description: (postgres, mysql) The server's port.
                type: integer
                minimum: 1
                maximum: 65535
              database:
                description: (postgres) The database to connect to. (mysql) The database that unqualified names
                  refer to. (sqlite, duckdb) The database's file, or :memory:.
                type: string
              user:
                description: (postgres, mysql) The login.
                type: string
              queryParams:
                description: (postgres) Connection options such as sslmode, and server settings such as search_path.
                  (mysql) Connection options such as tls, and session variables such as time_zone. (http) Query
                  parameters sent with every request.
                type: object
                additionalProperties:
                  type: string
              queryExecMode:
                description: (postgres) Only cache_statement prepares named statements. Values are always bound.
                  Default cache_statement.
                type: string
                enum:
                - cache_statement
                - cache_describe
                - describe_exec
                - exec
                - simple_protocol
              connectTimeout:
                description: (postgres) Seconds to wait for a new connection. Default 10.
                type: integer
                minimum: 1
              claimSettings:
                description: (postgres) Claims to set in each call's transaction, for row-level security.
                type: array
                items:
                  type: object
                  required:
                  - setting
                  - claim
                  properties:
                    setting:
                      description: The setting's name, with a dot in it, such as app.tenant.
                      type: string
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)+$
                    claim:
                      description: The claim. A caller who lacks it is refused.
                      type: string
                      minLength: 1
                    authService:
                      description: The auth service whose tokens supply the claim. Needed when there are several.
                      type: string
                nullable: true
              sharedTables:
                description: (postgres) With claimSettings, the tables and views that tools may reach without a
                  policy.
                type: array
                items:
                  type: string
              queryTimeout:
                description: (mysql) Longest a query may run, within limits.timeout if that is set.
                type: string
                pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
              allowedDirectories:
                description: (duckdb) The only folders whose files SQL may read. Default none.
                type: array
                items:
                  type: string
              memoryLimit:
                description: (duckdb) Most memory for all its queries together. Default 134217728.
                pattern: ^([0-9]{1,15}) ?([kKMG]i?)?B?$
                x-kubernetes-int-or-string: true
              threads:
                description: (duckdb) How many threads one query may use. Default 2.
                type: integer
                minimum: 1
                maximum: 256
              baseUrl:
                description: (http) The http or https address that every tool's path must stay under.
                type: string
              timeout:
                description: (http) Longest a request may take, within limits.timeout if that is set.
                type: string
                pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
              headers:
                description: (http) Headers sent with every request.
                type: object
                additionalProperties:
                  type: string
              returnFullError:
                description: (http) Show the agent the body of a reply that is not 2xx. Default false.
                type: boolean
              disableSslVerification:
                description: (http) Accept any TLS certificate. Default false.
                type: boolean
              allowPrivateNetworks:
                description: (http) Reach private and loopback addresses. A Source object never reaches loopback.
                  Default false.
                type: boolean
              allowedIpRanges:
                description: (http) Private addresses or CIDR ranges to allow.
                type: array
                items:
                  type: string
              customBlockedIpRanges:
                description: (http) Addresses or CIDR ranges to refuse.
                type: array
                items:
                  type: string
              credentials:
                description: The user and password.
                type: object
                x-kubernetes-validations:
                - message: set exactly one of secretRef, managed
                  rule: '[has(self.secretRef), has(self.managed)].filter(x, x).size() == 1'
                properties:
                  secretRef:
                    description: A login of your own, in a Secret labelled source.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                        minLength: 1
                        maxLength: 253
                      usernameKey:
                        description: The key of the user name. Not read if spec.user is set. Default username.
                        type: string
                      passwordKey:
                        description: The key of the password. Default password.
                        type: string
                  managed:
                    description: A login with few rights that the operator creates and rotates.
                    type: object
                    required:
                    - adminSecretRef
                    x-kubernetes-validations:
                    - message: set schemas or tables, not both
                      rule: '!(has(self.schemas) && has(self.tables))'
                    properties:
                      adminSecretRef:
                        description: A login that may create users, labelled admin.
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The Secret's name.
                            type: string
                            minLength: 1
                            maxLength: 253
                          namespace:
                            description: Another namespace than the Source's, which the Secret must then list.
                            type: string
                            pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                      schemas:
                        description: 'Schemas to grant whole, with tables created later. Default: the default schema.'
                        type: array
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                          minLength: 1
                          maxLength: 128
                        nullable: true
                      tables:
                        description: Grant only these, each as table or schema.table.
                        type: array
                        minItems: 1
                        maxItems: 1000
                        items:
                          type: string
                          minLength: 1
                          maxLength: 128
                        nullable: true
                      exclude:
                        description: Columns to withhold, each as table.column or schema.table.column.
                        type: array
                        maxItems: 1000
                        items:
                          type: string
                          pattern: ^[^.]+(\.[^.]+){1,2}$
                          maxLength: 256
                        nullable: true
                      write:
                        description: What the login may change.
                        type: array
                        maxItems: 100
                        items:
                          type: object
                          required:
                          - table
                          - privileges
                          properties:
                            table:
                              description: As table or schema.table. The admin Secret must list it.
                              type: string
                              minLength: 1
                              maxLength: 128
                            privileges:
                              description: What the login may do to it.
                              type: array
                              minItems: 1
                              maxItems: 3
                              items:
                                type: string
                                enum:
                                - INSERT
                                - UPDATE
                                - DELETE
                            columns:
                              description: 'The only columns to INSERT or UPDATE. Default: all.'
                              type: array
                              minItems: 1
                              maxItems: 200
                              items:
                                type: string
                                minLength: 1
                                maxLength: 128
                      rows:
                        description: (postgres) Show each caller only their own rows.
                        type: object
                        required:
                        - filters
                        properties:
                          authService:
                            description: The auth service whose tokens supply the claims. Needed when there are
                              several.
                            type: string
                          filters:
                            description: A row must pass every filter on its table.
                            type: array
                            minItems: 1
                            maxItems: 200
                            items:
                              type: object
                              required:
                              - table
                              x-kubernetes-validations:
                              - message: set exactly one of column, through
                                rule: '[has(self.column), has(self.through)].filter(x, x).size() == 1'
                              - message: column and claim go together; set both or neither
                                rule: has(self.column) == has(self.claim)
                              properties:
                                table:
                                  description: As table or schema.table. The admin Secret must list it.
                                  type: string
                                  minLength: 1
                                  maxLength: 128
                                column:
                                  description: The column that must equal the claim.
                                  type: string
                                  minLength: 1
                                  maxLength: 128
                                claim:
                                  description: A claim of the caller's token. A list in it means any of them.
                                  type: string
                                  minLength: 1
                                  maxLength: 128
                                through:
                                  description: A foreign key to a filtered table. A row belongs to whoever has the
                                    row it names.
                                  type: string
                                  minLength: 1
                                  maxLength: 128
                          shared:
                            description: Tables of which every caller sees all rows. Others are withheld.
                            type: array
                            maxItems: 1000
                            items:
                              type: string
                              minLength: 1
                              maxLength: 128
                        nullable: true
                      rotateEvery:
                        description: 'How often to change the login, such as 720h. Default: only when asked.'
                        type: string
                        pattern: ^(([0-9]{1,12}(?:\.[0-9]{1,12})?)(ns|us|µs|ms|s|m|h))+$
                      deletionPolicy:
                        description: When the Source is deleted, Retain disables the users and Drop removes them.
                          Default Retain.
                        type: string
                        enum:
                        - Retain
                        - Drop
              tls:
                description: (postgres, mysql) Encryption of the connection.
                type: object
                properties:
                  mode:
                    description: How strict to be. Default verify-full with a ca, otherwise prefer.
                    type: string
                    enum:
                    - disable
                    - prefer
                    - require
                    - verify-ca
                    - verify-full
                  caSecretRef:
                    description: The authorities to trust, in a Secret labelled ca or source. Default the system's.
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
                  certSecretRef:
                    description: The client certificate, as tls.crt and tls.key in a Secret labelled source.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The Secret's name.
                        type: string
                        minLength: 1
                        maxLength: 253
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
              config:
                description: Further fields of a delegated or plugin type, as in a tools.yaml.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              embeddingModels:
                description: Embedding models by name, as in a tools.yaml, for parameters with embeddedBy.
                type: object
                additionalProperties:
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
              login:
                description: The managed login that pods use; two during a rotation.
                type: string
              rotatedAt:
                description: When the managed login last got a new password.
                type: string
              withheld:
                description: What the managed login may not read, and why.
                type: array
                items:
                  type: object
                  required:
                  - name
                  - reason
                  properties:
                    name:
                      description: A table, view or column.
                      type: string
                    reason:
                      description: How it could reveal an excluded column, or other callers' rows.
                      type: string
            description: What the operator last found.
            default:
              observedGeneration: -1
        required:
        - spec
{{- end }}
