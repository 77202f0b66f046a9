"""Learners that have a model study episodes one at a time.

`selection` picks the episodes, a subject (`lessons`, `workflows`) asks about each, `study`
reconciles the notes and stores them, and `votes` counts them. Skills are derived from the stored
notes alone, so an episode is paid for once, and forgetting one needs no model.
"""
