"""The table of everything that a step could refer to."""
