apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: du
  namespace: ztp-site
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            profile: du
  # The hub taints a cluster that it cannot reach, such as a new one. Without these tolerations the cluster
  # has no Policies meanwhile, and TALM, which lists a new cluster's Policies only once, can miss them.
  tolerations:
    - key: cluster.open-cluster-management.io/unavailable
      operator: Exists
    - key: cluster.open-cluster-management.io/unreachable
      operator: Exists
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: du
  namespace: ztp-site
placementRef: {apiGroup: cluster.open-cluster-management.io, kind: Placement, name: du}
subjects:
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: operators}
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: configuration}
  - {apiGroup: policy.open-cluster-management.io, kind: Policy, name: validator}
