apiVersion: v1
kind: Namespace
metadata:
  name: ztp-profile
  annotations:
    # Lets the Job run on the management cores where workload partitioning is on.
    workload.openshift.io/allowed: management
  labels:
    pod-security.kubernetes.io/enforce: restricted
