"""Lessons from coding agents, with no model.

`shell` parses command lines, `events` reads each call, `history` puts them in order, and `steps`
picks out the project's own commands. Each finder then looks for one thing that recurs: `commands`,
`options`, `fixes`, `setup_steps`, `paths`, `key_files`, `findings`, `misuse` and `corrections`.
None finds a runner or a linter by its name.
`risks` says what must wait for a person, and `drafts` runs it all.

To add a kind of lesson, write a function from a `History` to lessons, and list it in `drafts`.
"""

from etude.learn.learner import Learner
from etude.learn.lessons.drafts import learn_lessons

LESSONS = Learner("lessons", learn_lessons, withdraws=True, form="strategy")
