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
