"""Running skills. Nothing here calls a tool: it says which calls to make, and is told the results.

`dispatch` finds the pipeline for a conversation, `stepper` decides its next move, and `driver`
repeats that to the end. `checks` and `preconditions` stop a write that is unlike the examples'.
`read_ahead` proposes reads in the middle of a conversation. `sandbox` runs programs, and `codegen`
writes a pipeline as one.
"""
