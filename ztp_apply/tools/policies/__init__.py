"""ACM Policies, as the plain manifests that leave the same cluster. `check` and `bundle` share this."""
