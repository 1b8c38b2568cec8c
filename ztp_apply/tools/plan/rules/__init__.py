"""The steps of a plan, and their text. Pure."""
