"""The harness: a real control plane on loopback, a fault proxy, and a way to run the Job against them."""
