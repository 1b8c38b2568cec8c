# Just what examples/payload.yaml needs, in place of 20-cluster-admin.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ztp-apply
rules:
  # The payload's own kinds: create them, and get those that exist. Change these for your payload.
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [create, get]
  - apiGroups: [operators.coreos.com]
    resources: [operatorgroups, subscriptions]
    verbs: [create, get]
  - apiGroups: [timing.example.com]
    resources: [clockprofiles]
    verbs: [create, get]
  # The start and end conditions.
  - apiGroups: [config.openshift.io]
    resources: [clusterversions, clusteroperators]
    verbs: [get, list, watch]
  # Noticing namespaces and CRDs at once. Without these it polls.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [list, watch]
  # Without this it looks for each object before it creates it, in case a quota would be charged in vain.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # The OLM diagnosis and the webhook hold. Without these both are off.
  - apiGroups: [operators.coreos.com]
    resources: [subscriptions, installplans, operatorgroups, catalogsources, clusterserviceversions]
    verbs: [get, list, watch]
  - apiGroups: [packages.operators.coreos.com]
    resources: [packagemanifests]
    verbs: [list]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list, watch]
  # Trying a create again as soon as a webhook's endpoints change. Without this a timer does.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ztp-apply-least-privilege
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ztp-apply
subjects:
  - kind: ServiceAccount
    name: ztp-apply
    namespace: ztp-profile
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ztp-apply
  namespace: ztp-profile
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ztp-post-provision]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [ztp-apply-status]
    verbs: [create, get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ztp-apply
  namespace: ztp-profile
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ztp-apply
subjects:
  - kind: ServiceAccount
    name: ztp-apply
    namespace: ztp-profile
