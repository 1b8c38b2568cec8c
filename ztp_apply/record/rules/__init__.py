"""Pure rules: no I/O, threads or clocks."""
