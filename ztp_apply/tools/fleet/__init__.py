"""`ztp-apply fleet`: every site's result, from the hub alone."""
