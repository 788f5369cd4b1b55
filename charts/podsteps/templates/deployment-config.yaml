# Each task reads this through the API at its start, so a new step image restarts no Airflow component.
{{- $pod := include "podsteps.stepPod" . | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: podsteps
  namespace: {{ .Values.steps.namespace }}
data:
  deployment.json: {{ dict "pod" $pod "images" .Values.steps.images "secret" .Values.steps.secret | toJson | quote }}
