"""Making one skill of several that say the same.

`subsumption` drops those that another covers, `groups` clusters the rest, and `guides` joins texts.
"""
