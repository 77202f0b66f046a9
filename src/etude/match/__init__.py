"""From a request to the skill that answers it, and the values in its slots.

`cues` finds the few pipelines that may fit. `parser` reads the request by the `templates` of each,
and asks `slots` whether each value fits. `fields` does the same for a JSON request.
"""
