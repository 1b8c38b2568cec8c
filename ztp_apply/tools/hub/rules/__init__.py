"""Clusters and their placement, as the hub sees them. Pure."""
