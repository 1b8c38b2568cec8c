"""These rules are pure: they use no I/O, threads or clocks."""
