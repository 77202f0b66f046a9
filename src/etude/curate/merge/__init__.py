"""Making one skill of several that say the same."""
