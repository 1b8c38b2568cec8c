"""A one-shot Job that applies a site's manifests while its OpenShift install is still running."""

__version__ = "0.3.0"
