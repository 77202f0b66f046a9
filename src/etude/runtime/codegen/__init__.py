"""A pipeline, written out as a program."""
