"""Strategies: "when this, do that". Where they come from, and which apply now.

A strategy is taught by a person (`teach`), worked out ahead of time (`planner`), seen to work in
other people's dialogues (`demonstrations`), or suggested by a failure (`reflection`). `parse` and
`normalise` split its sentence into parts, and `reconcile` checks and stores it.

`index` finds strategies by their situation, and `selector` applies scope, order and limits. It
serves `advisor` (a conversation), `lessons` (a coding agent) and `guidance` (Etude's model calls).

`Advisor.advise` takes three steps, which share a `turn` and keep `state` for the next one:

1. `triggers` finds the strategies that the last messages call for. It weighs `candidates`,
   leaves out `denials`, has a model settle doubts by `restatement`, and keeps a goal for as long
   as `persistence` says.
2. `checks` decides their `conditions`, and suspends a strategy to ask about one that is unknown.
3. `goals` ranks the rest, and breaks the winners down by `inheritance`, as `motivation` allows.

A user's own `preferences` are no strategies. They follow them in the advice, and rank below.
"""
