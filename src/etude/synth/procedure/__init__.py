"""Inducing the steps, branches and loops of one kind of task."""
