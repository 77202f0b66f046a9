"""What runs inside a coding agent: the hooks, and the learner that they start.

`entry` and `desk` use the standard library alone, since each hook is a new process.
"""
