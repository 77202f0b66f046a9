"""Putting Etude into a coding agent's settings, taking it out, and checking what is there."""
