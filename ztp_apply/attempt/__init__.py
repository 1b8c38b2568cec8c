"""One attempt at one manifest, a file per stage. All of it runs on worker threads."""
