"""Explains why an operator has not installed, waits for its webhooks, and approves its InstallPlans."""
