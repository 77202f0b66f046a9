"""Etude inside a coding agent: the prompt's lessons, the learner, and the set-up.

Each hook is a new process, so `spool` uses the standard library alone.
"""
