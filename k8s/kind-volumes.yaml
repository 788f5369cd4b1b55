# No release owns these, so they outlive `skaffold dev`. On one node, many pods can share a ReadWriteOnce claim.
apiVersion: v1
kind: List
items:
  - &claim
    apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: { name: postgres, namespace: airflow }
    spec: &small
      accessModes: [ReadWriteOnce]
      resources: { requests: { storage: 10Gi } }
  - { <<: *claim, metadata: { name: logs, namespace: airflow } }
  - { <<: *claim, metadata: { name: dags, namespace: airflow } }
  - { <<: *claim, metadata: { name: git-server, namespace: airflow } }
  - { <<: *claim, metadata: { name: demo, namespace: airflow } }
  - { <<: *claim, metadata: { name: store, namespace: steps } }

  # The project's data/, which kind.yaml mounts in the node.
  - <<: *claim
    metadata: { name: data, namespace: steps }
    spec: { <<: *small, storageClassName: "", volumeName: project-data }
  - apiVersion: v1
    kind: PersistentVolume
    metadata: { name: project-data }
    spec:
      accessModes: [ReadWriteOnce]
      capacity: { storage: 10Gi }
      hostPath: { path: /project-data }
