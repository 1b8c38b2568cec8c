# What the Policies' hub templates read. It stays on the hub.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sites
  namespace: ztp-site
data:
  du-1-device: "0000:51:00.0"
  du-2-device: "0000:8a:00.0"
