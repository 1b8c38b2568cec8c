# A small site: one operator, its configuration, and a plain ConfigMap.
# The clock operator is fictional; the lab plays it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ztp-post-provision
  namespace: ztp-profile
data:
  operator.yaml: |
    apiVersion: v1
    kind: Namespace
    metadata:
      name: timing
    ---
    apiVersion: operators.coreos.com/v1
    kind: OperatorGroup
    metadata:
      name: timing
      namespace: timing
    spec:
      targetNamespaces: [timing]
    ---
    apiVersion: operators.coreos.com/v1alpha1
    kind: Subscription
    metadata:
      name: clock-operator
      namespace: timing
    spec:
      name: clock-operator
      channel: stable
      source: site-mirror
      sourceNamespace: openshift-marketplace
  clock.yaml: |
    apiVersion: timing.example.com/v1
    kind: ClockProfile
    metadata:
      name: fronthaul
      namespace: timing
    spec:
      device: 0000:51:00.0
      grandmaster: 52:54:00:12:34:56
  site.yaml: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: site
      namespace: timing
    data:
      id: cell-0042
