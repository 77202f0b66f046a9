"""Strategies: "when this, do that". Where they come from, and which apply now."""
