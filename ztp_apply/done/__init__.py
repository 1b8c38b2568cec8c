"""Whether an object that is on the cluster is done."""
