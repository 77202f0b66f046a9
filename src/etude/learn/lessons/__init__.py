"""Lessons from coding agents, with no model.

`runs` finds the commands in episodes, `fixes` and `routines` find what recurs among them,
`risks` says what must wait for a person, `prose` puts it into words, and `drafts` runs it all.
"""

from etude.learn.learner import Learner
from etude.learn.lessons.drafts import learn_lessons

LESSONS = Learner("lessons", learn_lessons, withdraws=False, form="strategy")
