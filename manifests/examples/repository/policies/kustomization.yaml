# With PolicyGenerator, list its files under `generators`, in place of policies.yaml and its Placement.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - placement.yaml
  - policies.yaml
  - values.yaml
