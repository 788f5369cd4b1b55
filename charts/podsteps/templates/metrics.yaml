{{- if (.Values.metrics).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: metrics
  labels: { app: metrics }
  annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9187" }
spec:
  selector: { app: metrics }
  ports: [{ name: metrics, port: 9187 }]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: metrics
spec:
  selector:
    matchLabels: { app: metrics }
  template:
    metadata:
      labels: { app: metrics }
    spec:
      automountServiceAccountToken: false
      {{- include "podsteps.maintenancePodSpec" . | indent 6 }}
            - name: PODSTEPS_WAREHOUSE_URL
              valueFrom: { secretKeyRef: { name: {{ .Values.metrics.warehouseSecret }}, key: url } }
          command: [python, -m, podsteps.maintenance.metrics, --host=0.0.0.0]
          startupProbe: { tcpSocket: { port: 9187 }, periodSeconds: 1, failureThreshold: 120 }
{{- end }}
