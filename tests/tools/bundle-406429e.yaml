apiVersion: v1
kind: ConfigMap
metadata:
  name: du-1-ztp-apply
  namespace: du-1
data:
  ztp-apply-00-namespace.yaml: |
    # ztp-apply-00-namespace.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
    apiVersion: v1
    kind: Namespace
    metadata:
      name: ztp-profile
      annotations:
        workload.openshift.io/allowed: management
      labels:
        pod-security.kubernetes.io/enforce: restricted
  ztp-apply-10-service-account.yaml: |
    # ztp-apply-10-service-account.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
    apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: ztp-apply
      namespace: ztp-profile
  ztp-apply-20-cluster-admin.yaml: |
    # ztp-apply-20-cluster-admin.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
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
  ztp-apply-30-payload.yaml: |
    # ztp-apply-30-payload.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: ztp-post-provision
      namespace: ztp-profile
    data:
      00002-wave.yaml: |
        apiVersion: v1
        kind: Namespace
        metadata:
          name: timing
          annotations:
            ran.openshift.io/ztp-deploy-wave: '2'
            ztp-apply/on-existing: extend
        ---
        apiVersion: operators.coreos.com/v1
        kind: OperatorGroup
        metadata:
          name: timing
          namespace: timing
          annotations:
            ran.openshift.io/ztp-deploy-wave: '2'
            ztp-apply/on-existing: extend
        spec:
          targetNamespaces:
          - timing
        ---
        apiVersion: operators.coreos.com/v1alpha1
        kind: Subscription
        metadata:
          name: clock-operator
          namespace: timing
          annotations:
            ran.openshift.io/ztp-deploy-wave: '2'
            ztp-apply/on-existing: extend
            ztp-apply/wait: status
        spec:
          name: clock-operator
          channel: stable
          installPlanApproval: Manual
          source: site-mirror
          sourceNamespace: openshift-marketplace
        status:
          state: AtLatestKnown
      00010-wave.yaml: |
        apiVersion: timing.example.com/v1
        kind: ClockProfile
        metadata:
          name: fronthaul
          namespace: timing
          annotations:
            ran.openshift.io/ztp-deploy-wave: '10'
            ztp-apply/on-existing: merge
            ztp-apply/replace: spec
        spec:
          device: '0000:51:00.0'
        ---
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: legacy-ntp
          namespace: default
          annotations:
            ran.openshift.io/ztp-deploy-wave: '10'
            ztp-apply/on-existing: delete
      10000-wave.yaml: |
        apiVersion: timing.example.com/v1
        kind: ClockProfile
        metadata:
          namespace: timing
          annotations:
            ran.openshift.io/ztp-deploy-wave: '10000'
            ztp-apply/on-missing: wait
            ztp-apply/wait: status
            ztp-apply/soak: 1s
        status:
          state: Locked
  ztp-apply-40-machineconfig_99-clock-driver.yaml: |
    # ztp-apply-40-machineconfig_99-clock-driver.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
    apiVersion: machineconfiguration.openshift.io/v1
    kind: MachineConfig
    metadata:
      name: 99-clock-driver
      labels:
        machineconfiguration.openshift.io/role: master
      annotations:
        ran.openshift.io/ztp-deploy-wave: '10'
    spec:
      kernelArguments:
      - clock.precise=1
  ztp-apply-90-job.yaml: |
    # ztp-apply-90-job.yaml: written by ztp-apply bundle, which replaces or removes it on its next run.
    apiVersion: batch/v1
    kind: Job
    metadata:
      name: ztp-apply
      namespace: ztp-profile
    spec:
      activeDeadlineSeconds: 14400
      backoffLimit: 10
      template:
        metadata:
          labels:
            app.kubernetes.io/name: ztp-apply
          annotations:
            target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
        spec:
          serviceAccountName: ztp-apply
          restartPolicy: Never
          terminationGracePeriodSeconds: 5
          enableServiceLinks: false
          tolerations:
          - key: node-role.kubernetes.io/control-plane
            operator: Exists
            effect: NoSchedule
          - key: node-role.kubernetes.io/master
            operator: Exists
            effect: NoSchedule
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
          - name: ztp-apply
            image: registry.example.com/ztp-apply:1
            env:
            - name: END_CONDITION_EXTENSION_TIME
              value: 60s
            - name: ZTP_APPROVE_INSTALL_PLANS
              value: 'true'
            - name: ZTP_GATE
              value: olm
            - name: ZTP_REVOKE_BINDING
              value: ztp-apply
            - name: ZTP_SUCCESS_DELAY
              value: 0s
            - name: ZTP_TIMEOUT
              value: 2h
            - name: ZTP_WAVES
              value: 'true'
            resources:
              requests:
                cpu: 10m
                memory: 64Mi
              limits:
                memory: 256Mi
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop:
                - ALL
