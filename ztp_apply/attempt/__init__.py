"""One attempt at one manifest. All of it runs on worker threads."""
