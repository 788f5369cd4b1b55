kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: podsteps
nodes:
  - role: control-plane
    extraMounts:
      - { hostPath: ./data, containerPath: /project-data, readOnly: true }
