"""`ztp-apply check`: mistakes in a payload, found without a cluster."""
