{{- with .Values.retention }}
{{- $logs := $.Values.taskLogs }}
{{- if eq (empty $logs.claim) (empty $logs.url) }}
{{- fail "Set one of taskLogs.claim and taskLogs.url." }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $.Values.airflowRelease }}-retention
  annotations: {{ toJson .serviceAccountAnnotations }}
---
# The official chart's clean-up job cannot mount the logs, and would delete unfinished runs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: retention
spec:
  schedule: {{ quote .schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 14400
      template:
        metadata:
          labels: { app: retention }
        spec:
          restartPolicy: Never
          serviceAccountName: {{ $.Values.airflowRelease }}-retention
          {{- include "podsteps.maintenancePodSpec" $ | indent 10 }}
              command: [python, -m, podsteps.maintenance.retention]
              args:
                - --namespace={{ $.Values.steps.namespace }}
                - {{ printf "--log-location=%s" ($logs.url | default "/logs") | quote }}
                {{- range $category, $days := .days }}
                {{- if not (has $category (list "outputs" "pods" "logs" "history")) }}
                {{- fail (printf "There is no retention.days.%s. Choose from outputs, pods, logs and history." $category) }}
                {{- else if gt (float64 $days) 0.0 }}
                - --{{ $category }}-days={{ $days }}
                {{- else if ne (toString $days) "forever" }}
                {{- fail (printf "Set retention.days.%s to a number above 0, or to forever." $category) }}
                {{- end }}
                {{- end }}
              {{- with $logs.secret }}
              envFrom: [{ secretRef: { name: {{ . }} } }]
              {{- end }}
          {{- with $logs.claim }}
              volumeMounts: [{ name: logs, mountPath: /logs }]
          volumes: [{ name: logs, persistentVolumeClaim: { claimName: {{ . }} } }]
          {{- end }}
{{- end }}
