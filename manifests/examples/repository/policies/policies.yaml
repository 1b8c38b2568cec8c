# The Policies of two small sites, as PolicyGenerator would give them. `make demo` bundles and applies them.
# The clock operator is fictional; the lab plays it.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: operators
  namespace: ztp-site
  annotations:
    ran.openshift.io/ztp-deploy-wave: "2"
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: operators
        spec:
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: operators.coreos.com/v1alpha1
                kind: CatalogSource
                metadata:
                  name: site-mirror
                  namespace: openshift-marketplace
                spec:
                  sourceType: grpc
                  image: mirror.example.com/catalog:v4.20
            - complianceType: musthave
              objectDefinition:
                apiVersion: v1
                kind: Namespace
                metadata:
                  name: timing
            - complianceType: musthave
              objectDefinition:
                apiVersion: operators.coreos.com/v1
                kind: OperatorGroup
                metadata:
                  name: timing
                  namespace: timing
                spec:
                  targetNamespaces: [timing]
            - complianceType: musthave
              objectDefinition:
                apiVersion: operators.coreos.com/v1alpha1
                kind: Subscription
                metadata:
                  name: clock-operator
                  namespace: timing
                spec:
                  name: clock-operator
                  channel: stable
                  installPlanApproval: Manual
                  source: site-mirror
                  sourceNamespace: openshift-marketplace
                status:
                  state: AtLatestKnown
---
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: configuration
  namespace: ztp-site
  annotations:
    ran.openshift.io/ztp-deploy-wave: "10"
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: configuration
        spec:
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: machineconfiguration.openshift.io/v1
                kind: MachineConfig
                metadata:
                  name: 99-clock-driver
                  labels:
                    machineconfiguration.openshift.io/role: master
                spec:
                  kernelArguments: [clock.precise=1]
            - complianceType: mustonlyhave
              objectDefinition:
                apiVersion: timing.example.com/v1
                kind: ClockProfile
                metadata:
                  name: fronthaul
                  namespace: timing
                spec:
                  device: '{{hub fromConfigMap "" "sites" (printf "%s-device" .ManagedClusterName) hub}}'
            - complianceType: mustnothave
              objectDefinition:
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  name: legacy-ntp
                  namespace: default
---
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: validator
  namespace: ztp-site
  annotations:
    ran.openshift.io/ztp-deploy-wave: "10000"
    ran.openshift.io/soak-seconds: "1"
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: validator
        spec:
          object-templates:
            - complianceType: musthave
              objectDefinition: # any one: the payload need not know its name
                apiVersion: timing.example.com/v1
                kind: ClockProfile
                metadata:
                  namespace: timing
                status:
                  state: Locked
