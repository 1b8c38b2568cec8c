# `ztp-apply bundle` ships this Job too, with its image, settings and deadline filled in.
apiVersion: batch/v1
kind: Job
metadata:
  name: ztp-apply
  namespace: ztp-profile
spec:
  # Each node reboot costs a pod, and the retry carries on. Here there is no activeDeadlineSeconds,
  # and the restart policy is Never: either alternative deletes the pod, and its log, on failure.
  backoffLimit: 10
  # A deleted or evicted pod is replaced only once it has ended, so it cannot write behind its successor.
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ztp-apply
      annotations:
        # The Job's account may use every SCC, so one of the payload's own could capture a retry's pod.
        openshift.io/required-scc: restricted-v2
        target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
    spec:
      serviceAccountName: ztp-apply
      restartPolicy: Never
      terminationGracePeriodSeconds: 5
      # A Service named ztp-* would otherwise show up as unknown ZTP_ variables.
      enableServiceLinks: false
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
          effect: NoSchedule
        - key: node-role.kubernetes.io/master
          operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true # no runAsUser: OpenShift assigns one
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: ztp-apply
          image: localhost/ztp-apply:local # replace with where you pushed it
          env:
            - name: END_CONDITION_EXTENSION_TIME
              value: 60s
            - name: ZTP_SUCCESS_DELAY
              value: 0s
          resources: # from docs/performance.md; a CPU limit would only slow the start
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
