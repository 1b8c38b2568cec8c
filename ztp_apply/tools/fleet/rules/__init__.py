"""Pure rules that turn the hub's objects into a report on each site."""
