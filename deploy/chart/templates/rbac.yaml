apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lameduck-controlplane
rules:
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # For their annotations, and to count the pods that lack a sidecar.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  # To learn whether a leaving pod will be replaced.
  - {apiGroups: [apps], resources: [replicasets, deployments, statefulsets, daemonsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [networking.k8s.io], resources: [servicecidrs], verbs: [list]}
  # So that explicit mode moves no port out from under a policy.
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # To set its caBundle.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [lameduck], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lameduck-controlplane
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lameduck-controlplane}
subjects:
  - {kind: ServiceAccount, name: lameduck-controlplane, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lameduck.metadata" (list . "controlplane") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "lameduck.caSecret" . | quote }}], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lameduck-mesh], verbs: [get, update]}
  # RBAC cannot limit a create to one name.
  - {apiGroups: [""], resources: [configmaps{{ if eq (include "lameduck.caSecret" .) "lameduck-ca" }}, secrets{{ end }}], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lameduck.metadata" (list . "controlplane") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lameduck-controlplane}
subjects:
  - {kind: ServiceAccount, name: lameduck-controlplane, namespace: {{ .Release.Namespace | quote }}}
---
# Any pod may read the CA's certificate and the ranges of ClusterIPs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "lameduck.metadata" (list . "mesh") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lameduck-mesh], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "lameduck.metadata" (list . "mesh") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lameduck-mesh}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts"}
