"""Grouping runs into kinds of task."""
