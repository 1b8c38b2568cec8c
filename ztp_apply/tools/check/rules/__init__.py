"""What `check` finds in parsed manifests. Pure."""
