"""Decides what a bundle ships, and what of that goes to the installer. It does no I/O."""
