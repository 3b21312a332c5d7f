{{- /*
Once `helm uninstall` has removed the operator, a Job takes its finalizer off every Workspace. Otherwise no Workspace
that had run could be deleted, nor its namespace, nor the definitions. Whoever applies a plain `helm template` would
start the Job at once, so that holds none.
*/}}
{{- define "stepwell.removal" -}}
name: {{ .Release.Name }}-detach
annotations:
  helm.sh/hook: post-delete
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}
{{- if include "stepwell.seesCluster" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "stepwell.removal" . | nindent 2 }}
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "stepwell.removal" . | nindent 2 }}
rules:
  - {apiGroups: [stepwell.dev], resources: [workspaces], verbs: [list, patch]}
  # To mark the volumes that may hold the only copy of a state.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list, patch]}
  # To see that the operator is gone.
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [delete], resourceNames: [{{ .Release.Name }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "stepwell.removal" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-detach}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-detach, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "stepwell.removal" . | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-failed
  namespace: {{ .Release.Namespace }}
spec:
  backoffLimit: 3
  # Within the five minutes that Helm waits, so that it still removes the Job and its rights.
  activeDeadlineSeconds: 240
  template:
    metadata:
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ .Release.Name }}-detach
      {{- include "stepwell.pod" . | nindent 6 }}
      containers:
        - name: detach
          {{- include "stepwell.container" . | nindent 10 }}
          args: [detach, --lease={{ .Release.Name }}]
{{- end }}
