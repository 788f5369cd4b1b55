apiVersion: v1
kind: ConfigMap
metadata:
  name: postgres-init
data:
  init.sql: {{ .Files.Get "init.sql" | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector: { app: postgres }
  ports: [{ port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: { app: postgres }
  template:
    metadata:
      labels: { app: postgres }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: {{ .Values.image }}
          # Cancels the statement of a killed step, which releases its locks early.
          # A replication locks all its tables in one transaction.
          args: [-c, client_connection_check_interval=2s, -c, max_locks_per_transaction=256]
          env: [{ name: PGDATA, value: /var/lib/postgresql/data/17 }]
          envFrom: [{ secretRef: { name: {{ .Values.existingSecret }} } }]
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          # The server that runs init.sql listens on no port.
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1] }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
            - { name: init, mountPath: /docker-entrypoint-initdb.d }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: {{ .Values.existingClaim }} } }
        - { name: init, configMap: { name: postgres-init } }
        - { name: shared-memory, emptyDir: { medium: Memory } }
