apiVersion: v1
kind: ServiceAccount
metadata:
  name: ztp-apply
  namespace: ztp-profile
