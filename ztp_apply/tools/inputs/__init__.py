"""What a desk command reads: the payload or a repository's Policies, and the clusters."""
