{{/* The template of every step's pod. */}}
{{- define "podsteps.stepPod" }}
{{- if eq (empty .Values.store.claim) (empty .Values.store.url) }}
{{- fail "Set one of store.claim and store.url." }}
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  labels: { app: step }
spec:
  serviceAccountName: {{ .Values.steps.serviceAccount }}
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 5
  imagePullSecrets:
    {{- range .Values.steps.pullSecrets }}
    - name: {{ . }}
    {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: base
      resources: {{ toJson .Values.steps.resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      env:
        - { name: PODSTEPS_STORE, value: {{ .Values.store.url | default "/store" | quote }} }
        {{- if .Values.production }}
        - { name: PODSTEPS_EXAMPLES, value: "off" }
        {{- end }}
      {{- with .Values.store.secret }}
      envFrom: [{ secretRef: { name: {{ . }} } }]
      {{- end }}
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        - { name: work, mountPath: /work }
        {{- if .Values.store.claim }}
        - { name: store, mountPath: /store }
        {{- end }}
        {{- if .Values.steps.dataClaim }}
        - { name: data, mountPath: /project/data, readOnly: true }
        {{- end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    - { name: work, emptyDir: {} }
    {{- with .Values.store.claim }}
    - { name: store, persistentVolumeClaim: { claimName: {{ . }} } }
    {{- end }}
    {{- with .Values.steps.dataClaim }}
    - { name: data, persistentVolumeClaim: { claimName: {{ . }}, readOnly: true } }
    {{- end }}
{{- end }}

{{/* The pod spec of the retention CronJob and the metrics exporter. The caller continues its container's `env`. */}}
{{- define "podsteps.maintenancePodSpec" }}
enableServiceLinks: false
terminationGracePeriodSeconds: 1
imagePullSecrets:
  {{- range .Values.steps.pullSecrets }}
  - name: {{ . }}
  {{- end }}
# Airflow's user, which owns the task logs.
securityContext:
  { runAsNonRoot: true, runAsUser: 50000, fsGroup: 0, fsGroupChangePolicy: OnRootMismatch, seccompProfile: { type: RuntimeDefault } }
containers:
  - name: main
    image: {{ required "Set steps.images.warehouse. Retention and the metrics exporter run in that image." .Values.steps.images.warehouse }}
    resources:
      requests: { cpu: 10m, memory: 64Mi }
      limits: { memory: 512Mi }
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: { drop: [ALL] }
    env:
      - name: PODSTEPS_AIRFLOW_URL
        valueFrom: { secretKeyRef: { name: {{ .Values.data.metadataSecretName }}, key: connection } }
{{- end }}
