"""What the run tells people and pipelines: the log, the status ConfigMap, the termination message."""
