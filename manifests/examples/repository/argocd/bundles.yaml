# Syncs bundles/ to the hub, beside the Applications that you have for clusters/ and policies/.
# Apply it once with kubectl, after you have put your repository's URL in both places.
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: ztp-bundles
  namespace: openshift-gitops
spec:
  sourceRepos:
    - https://git.example.com/fleet.git
  destinations:
    - server: https://kubernetes.default.svc
      namespace: "*" # Each bundle goes to its own site's namespace.
  namespaceResourceWhitelist:
    - group: ""
      kind: ConfigMap
    - group: work.open-cluster-management.io
      kind: ManifestWork
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: bundles
  namespace: openshift-gitops
spec:
  project: ztp-bundles
  source:
    repoURL: https://git.example.com/fleet.git
    targetRevision: main
    path: bundles
  destination:
    server: https://kubernetes.default.svc
  syncPolicy:
    automated:
      selfHeal: true
      # An installed site needs its bundle for life. A removed site's bundle goes with its namespace.
      prune: false
    # A new site's namespace comes from the Application for clusters/, which may sync later.
    retry:
      limit: 10
      backoff:
        duration: 30s
        factor: 2
        maxDuration: 5m
