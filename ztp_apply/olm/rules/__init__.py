"""These rules about OLM are pure: they use no I/O, threads or clocks."""
