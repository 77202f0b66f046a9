"""Testing skills, and the `gate` that admits them.

`replay` and `conversations` test pipelines on recorded runs. `programs` runs a program's `cases`
on the bench in `postconditions`. `paired` and `savings` measure a skill that is in use.
"""
