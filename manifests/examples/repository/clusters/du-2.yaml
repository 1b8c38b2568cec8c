apiVersion: v1
kind: Namespace
metadata:
  name: du-2
---
# This has only fields that ztp-apply reads. A real one also has its templates, network, BMC and pull secret.
apiVersion: siteconfig.open-cluster-management.io/v1alpha1
kind: ClusterInstance
metadata:
  name: du-2
  namespace: du-2
spec:
  clusterName: du-2
  extraLabels:
    ManagedCluster:
      profile: du
  extraManifestsRefs:
    - name: du-2-ztp-apply
  nodes:
    - hostName: du-2.example.com
      role: master
