{{- /* Each entry allows `ingress` to the selected pods, and denies all other ingress. Egress is unrestricted. */}}
{{- define "podsteps.ingressRules" }}
{{- $label := "kubernetes.io/metadata.name" }}
- name: steps
  namespace: {{ .Values.steps.namespace }}
  pods: {}
  ingress: []
- name: airflow
  pods: { matchLabels: { tier: airflow } }
  ingress: [{ from: [{ podSelector: { matchLabels: { tier: airflow } } }] }]
- name: ui
  pods: { matchLabels: { tier: airflow, component: api-server } }
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { {{ $label }}: {{ quote .Values.site.ingressNamespace }} } } }]
      ports: [{ port: 8080 }]
- name: statsd
  pods: { matchLabels: { tier: airflow, component: statsd } }
  ingress:
    - from: &prometheus [{ namespaceSelector: { matchLabels: { {{ $label }}: {{ quote .Values.site.prometheusNamespace }} } } }]
      ports: [{ port: 9102 }]
- name: metrics
  pods: { matchLabels: { app: metrics } }
  ingress: [{ from: *prometheus, ports: [{ port: 9187 }] }]
{{- end }}

{{- if and .Values.production .Values.site }}
{{- range include "podsteps.ingressRules" . | fromYamlArray }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: { name: {{ .name }}, namespace: {{ .namespace | default $.Release.Namespace }} }
spec:
  podSelector: {{ toJson .pods }}
  policyTypes: [Ingress]
  ingress: {{ toJson .ingress }}
{{- end }}
{{- end }}
