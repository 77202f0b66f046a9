"""Etude inside a coding agent: the brief, lessons at prompts and calls, learning, and set-up.

Each hook is a new process, so `spool` and `cues` use the standard library alone.
"""
