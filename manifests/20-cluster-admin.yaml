# A payload may hold any kind, RBAC included, and Kubernetes lets nobody grant rights that they lack.
# For a payload that you know, examples/least-privilege.yaml can take the place of this file.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ztp-apply
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cluster-admin
subjects:
  - kind: ServiceAccount
    name: ztp-apply
    namespace: ztp-profile
