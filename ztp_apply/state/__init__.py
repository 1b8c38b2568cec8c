"""What an attempt works on: the run's context, and one manifest's place on the cluster."""
