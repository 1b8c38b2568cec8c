"""The checks of parsed manifests. They do no I/O."""
