"""Workflows from trees of goals, with no model.

`templates` takes one run's values out, `routes` merges what is then alike, and `consolidation`
keeps the best routes to each goal.
"""
