# For the hub: a site is NonCompliant until its Job has succeeded, so existing compliance alerts fire for
# one that failed. InformOnly keeps anything from enforcing it, which would write a false result.
# Put it in a namespace that has a ManagedClusterSetBinding for your sites.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: ztp-apply-status
  namespace: ztp-common
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: ztp-apply-status
        spec:
          remediationAction: InformOnly
          severity: high
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  name: ztp-apply-status
                  namespace: ztp-profile
                data:
                  result: Succeeded
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: ztp-apply-status
  namespace: ztp-common
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchExpressions: # narrow this to the sites that run the Job
            - key: local-cluster
              operator: DoesNotExist
  tolerations: # an offline site keeps its last result
    - key: cluster.open-cluster-management.io/unreachable
      operator: Exists
    - key: cluster.open-cluster-management.io/unavailable
      operator: Exists
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: ztp-apply-status
  namespace: ztp-common
placementRef:
  apiGroup: cluster.open-cluster-management.io
  kind: Placement
  name: ztp-apply-status
subjects:
  - apiGroup: policy.open-cluster-management.io
    kind: Policy
    name: ztp-apply-status
