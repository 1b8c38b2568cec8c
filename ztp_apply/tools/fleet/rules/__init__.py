"""What the hub's objects say of a site. Pure."""
