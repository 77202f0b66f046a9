"""Learners: each turns episodes into drafts of skills.

`round` runs them all, on a `sample` of what `intake` stored, and `learner` is their interface.
`tasks`, `fragments`, `lessons` and `workflows` need no model, so `cache` keeps their results.
`studies`, `sketches` and `programs` ask one. `variables` and `recorded` keep a run's values out.
"""
