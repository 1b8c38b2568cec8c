"""The vocabulary that every feature shares. No I/O."""
