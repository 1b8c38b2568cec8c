"""From files or a ConfigMap to manifests, read as kubectl reads them. No network."""
