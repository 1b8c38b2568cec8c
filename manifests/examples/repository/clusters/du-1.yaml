apiVersion: v1
kind: Namespace
metadata:
  name: du-1
---
# This has only fields that ztp-apply reads. A real one also has its templates, network, BMC and pull secret.
apiVersion: siteconfig.open-cluster-management.io/v1alpha1
kind: ClusterInstance
metadata:
  name: du-1
  namespace: du-1
spec:
  clusterName: du-1
  extraLabels:
    ManagedCluster:
      profile: du
  extraManifestsRefs:
    - name: du-1-ztp-apply
  nodes:
    - hostName: du-1.example.com
      role: master
