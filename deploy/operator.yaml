# Generated from the chart by `make manifests`. Apply crds/ first.
apiVersion: v1
kind: Namespace
metadata:
  name: toolbox-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: toolbox-operator
  namespace: "toolbox-system"
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbox-operator
      app.kubernetes.io/instance: toolbox-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: toolbox-operator
  namespace: "toolbox-system"
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolbox-operator
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [toolbox-operator.dev]
    resources: [sources, tools, toolsets, prompts, toolboxresources, toolboxes, authservices, accesspolicies]
    verbs: [get, list, watch]
  - apiGroups: [toolbox-operator.dev]
    resources:
      - sources/status
      - tools/status
      - toolsets/status
      - prompts/status
      - toolboxresources/status
      - toolboxes/status
      - authservices/status
      - accesspolicies/status
    verbs: [patch]
  # To create the default Toolbox, and to remove it, also after it has been turned off.
  - apiGroups: [toolbox-operator.dev]
    resources: [toolboxes]
    verbs: [create, delete]
  # To name a Toolbox as the owner of its children.
  - apiGroups: [toolbox-operator.dev]
    resources: [toolboxes/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["autoscaling"]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["gateway.networking.k8s.io"]
    resources: [httproutes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["networking.k8s.io"]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["policy"]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  # A changed annotation makes the kubelet refresh a pod's catalog at once.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolbox-operator-admin
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [toolbox-operator.dev]
    resources: [sources, tools, toolsets, prompts, toolboxresources, toolboxes, authservices, accesspolicies]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [toolbox-operator.dev]
    resources: [toolboxes/scale]
    verbs: [get, update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolbox-operator-author
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [toolbox-operator.dev]
    resources: [sources, tools, toolsets, prompts, toolboxresources]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [toolbox-operator.dev]
    resources: [toolboxes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: toolbox-operator-viewer
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [toolbox-operator.dev]
    resources: [sources, tools, toolsets, prompts, toolboxresources, toolboxes, authservices, accesspolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: toolbox-operator
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: toolbox-operator
subjects:
  - kind: ServiceAccount
    name: toolbox-operator
    namespace: "toolbox-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: toolbox-operator-lease
  namespace: "toolbox-system"
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [toolbox-operator]
    verbs: [get, update]
  # The namespace's UID tells this cluster's managed database roles from another's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["toolbox-system"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: toolbox-operator-lease
  namespace: "toolbox-system"
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: toolbox-operator-lease
subjects:
  - kind: ServiceAccount
    name: toolbox-operator
    namespace: "toolbox-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolbox-operator
  namespace: "toolbox-system"
  labels:
    app.kubernetes.io/name: toolbox-operator
    app.kubernetes.io/instance: toolbox-operator
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: toolbox-operator
      app.kubernetes.io/instance: toolbox-operator
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: toolbox-operator
        app.kubernetes.io/name: toolbox-operator
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: toolbox-operator
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: toolbox-operator
              app.kubernetes.io/instance: toolbox-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: "localhost/toolbox-operator:dev"
          imagePullPolicy: IfNotPresent
          command: [toolbox-operator, run]
          args:
            - "--server-image=localhost/toolbox-operator:dev"
            - --toolbox-defaults={"imagePullPolicy":"IfNotPresent","resources":{"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}}
            # Every address of both IP families.
            - --address=
            - --log-level=info
            - --logging-format=json
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: admin, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 20
            timeoutSeconds: 10
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
