"""Reads a desk command's input: the payload or a repository's Policies, and the clusters."""
