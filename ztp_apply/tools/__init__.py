"""What people run at a desk. The Job imports none of it."""
