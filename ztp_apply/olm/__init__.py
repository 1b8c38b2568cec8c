"""Operators: why one has not installed, the hold for its webhook, and approval of its plan."""
