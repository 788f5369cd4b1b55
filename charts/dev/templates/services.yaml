{{- /* For each entry, a Service and a Deployment of one restricted container that listens on `ports`. */}}
{{- $images := .Values.images }}
{{- $gitServer := dict "name" "git-server" "image" $images.gitServer "ports" (list 9418) "args" (list "serve" $images.gitServer) }}
{{- $demo := dict "name" "demo" "image" $images.demo "ports" (list 8000 1025) "args" list }}
{{- range list $gitServer $demo }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
spec:
  selector: { app: {{ .name }} }
  ports:
    {{- range .ports }}
    - { name: port-{{ . }}, port: {{ . }} }
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .name }}
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: {{ .name }} }
  template:
    metadata:
      labels: { app: {{ .name }} }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      securityContext: { runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: {{ .name }}
          image: {{ required (printf "The image of %s is not set." .name) .image }}
          args: {{ toJson .args }}
          env:
            - name: SKAFFOLD_RUN
              valueFrom: { fieldRef: { fieldPath: "metadata.labels['skaffold.dev/run-id']" } }
          resources:
            requests: { cpu: 10m, memory: 32Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          startupProbe: { tcpSocket: { port: {{ first .ports }} }, periodSeconds: 1, failureThreshold: 120 }
          volumeMounts: [{ name: state, mountPath: /srv }]
      volumes:
        - { name: state, persistentVolumeClaim: { claimName: {{ .name }} } }
{{- end }}
