"""Finds the mistakes in one site's payload without a cluster, for `check`, `plan` and `bundle`."""
