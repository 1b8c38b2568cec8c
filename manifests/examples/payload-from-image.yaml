# In place of job.yaml: an init container copies the payload out of an image that holds it in /manifests.
apiVersion: batch/v1
kind: Job
metadata:
  name: ztp-apply
  namespace: ztp-profile
spec:
  backoffLimit: 10
  podReplacementPolicy: Failed
  template:
    spec:
      serviceAccountName: ztp-apply
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: payload
          emptyDir: {}
      initContainers:
        - name: payload
          image: registry.example.com/site-payload:1 # any image with cp and a numeric non-root USER
          command: [cp, -RL, /manifests/., /payload]
          volumeMounts:
            - name: payload
              mountPath: /payload
          securityContext: &restricted
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      containers:
        - name: ztp-apply
          image: localhost/ztp-apply:local
          env:
            - name: ZTP_MANIFEST_DIR
              value: /payload
            - name: END_CONDITION_EXTENSION_TIME
              value: 60s
            - name: ZTP_SUCCESS_DELAY
              value: 0s
          volumeMounts:
            - name: payload
              mountPath: /payload
              readOnly: true
          securityContext: *restricted
