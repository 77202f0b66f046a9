"""Invariant detection: what stayed the same in the examples must stay the same before a write.

A new kind of precondition nearly always goes in the list `KINDS`, in `expectations.py`:

1. Write a function `(write: ObservedWrite) -> Iterator[Term]` that yields the conditions which held
   in all of `write.rows`. Put it in the module for its subject: `labels`, `relations`, `bounds`,
   `dates`, `lists` or `memberships`. `observations` lists the columns to look at, and
   `significance` says whether a pattern could be luck. If no operator can say the condition, add
   one first: `etude.dsl` says how.
2. Add it to `KINDS`. Its conditions are stored in the step's `expects`, and are checked before the
   write. To have it cover values that are sometimes null, add it to `_ALSO_WHERE_GIVEN` too.

The other modules infer what is not a condition on one step's table:

- `shapes`: the types and values at each path of a tool's results, with the help of `closed_sets`,
  `ranges` and `prose`. A new property there also needs a field of `Invariant` in
  `skills/preconditions.py`, and a check in `runtime/preconditions.py`.
- `records`: the same, for just the records that a write rests on.
- `instructions`: what was fixed in the system prompt.
- `counter_examples`: what sets apart the runs that a pipeline would get wrong.
"""
