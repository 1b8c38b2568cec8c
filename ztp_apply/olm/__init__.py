"""Operators: why one has not installed, the wait for its webhook, and approval of its plan."""
