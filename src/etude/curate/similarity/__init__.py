"""Whether two skills say the same thing.

`neighbours` finds the pairs worth comparing. `units` and `statements` parse their texts, and
`differences` and `siblings` find what keeps them apart.
"""
