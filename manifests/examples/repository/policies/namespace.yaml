apiVersion: v1
kind: Namespace
metadata:
  name: ztp-site
---
# This lets the Placements of the namespace select from all clusters.
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: global
  namespace: ztp-site
spec:
  clusterSet: global
