"""Pure verdicts: objects in, decisions out. No I/O, threads or clocks."""
