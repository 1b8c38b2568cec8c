"""A real control plane on loopback, and the players around it. Tests, demo, soak and benchmark use it."""
