"""What goes into a bundle, and in what form. Pure."""
