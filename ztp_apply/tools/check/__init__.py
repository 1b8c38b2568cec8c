"""`ztp-apply check` prints the mistakes in a payload, and needs no cluster."""
