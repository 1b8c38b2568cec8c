"""What to do about an object that exists: compare it, merge it, upgrade a CRD."""
