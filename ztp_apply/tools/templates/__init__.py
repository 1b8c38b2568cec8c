"""Hub templates: Go's template language and ACM's functions, evaluated at a desk. Pure."""
