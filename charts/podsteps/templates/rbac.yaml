{{- /*
The official chart lets workers create pods in the namespace of Airflow's Secrets, and so read them.
Here only the scheduler may. Workers have permissions only in the steps' namespace.
*/}}
{{- define "podsteps.roleWithBinding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: {{ .name }}, namespace: {{ .namespace }} }
rules: {{ toJson .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: {{ .name }}, namespace: {{ .namespace }} }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }} }
subjects:
  {{- range .serviceAccounts }}
  - { kind: ServiceAccount, name: {{ $.root.Values.airflowRelease }}-{{ . }}, namespace: {{ $.root.Release.Namespace }} }
  {{- end }}
{{- end }}

{{- define "podsteps.roles" }}
- name: start-workers
  namespace: {{ .Release.Namespace }}
  serviceAccounts: [scheduler]
  rules:
    - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete] }
    - { apiGroups: [""], resources: [pods/log], verbs: [get] }
# The triggerer waits for deferred steps, and is where `airflow tasks test` runs.
- name: run-steps
  namespace: {{ .Values.steps.namespace }}
  serviceAccounts: [worker, triggerer{{ if contains "LocalExecutor" .Values.executor }}, scheduler{{ end }}]
  rules:
    - { apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, patch, delete] }
    - { apiGroups: [""], resources: [pods/log], verbs: [get] }
    - { apiGroups: [""], resources: [secrets], verbs: [create] }
    - { apiGroups: [""], resources: [configmaps], resourceNames: [podsteps], verbs: [get] }
- name: tidy-steps
  namespace: {{ .Values.steps.namespace }}
  serviceAccounts: [retention]
  rules:
    - { apiGroups: [""], resources: [pods], verbs: [create, get, list, delete] }
    - { apiGroups: [""], resources: [pods/log], verbs: [get] }
    - { apiGroups: [""], resources: [configmaps], resourceNames: [podsteps], verbs: [get] }
{{- end }}

{{- range include "podsteps.roles" . | fromYamlArray }}
{{- include "podsteps.roleWithBinding" (merge . (dict "root" $)) }}
{{- end }}
