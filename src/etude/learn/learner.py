"""What every learner is given, and what it hands back."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from etude.episodes.episode import Episode, Scope
from etude.llm.models import Models
from etude.progress import Progress
from etude.settings import Learning
from etude.skills.skill import Draft, Form
from etude.store.database import Store
from etude.tools.policy import Policy
from etude.verify.postconditions import Bench

Namer = Callable[[str, str, frozenset[str]], str]
"""From a wished-for name, a key and source episodes to the skill's name.

A skill that was learned before keeps its name, and no two skills get the same one.
"""


@dataclass(frozen=True)
class LearnerInput:
    """The episodes of one scope. They may differ in their `user` label alone."""

    episodes: Sequence[Episode]
    policy: Policy
    name: Namer
    progress: Progress
    store: Store | None = None
    """Where a learner finds what it stored before. A forecast has none."""
    models: Models | None = None
    """Metered for this run. Without it, a learner that needs a model asks nothing.

    A BadReply costs one item. After any other ModelError, hand in what is learned so far.
    """
    learning: Learning = field(default_factory=Learning)
    newest_first: Sequence[Episode] = ()
    """The same episodes."""
    drafted: Sequence[Draft] = ()
    """What the learners before this one have handed in."""
    bench: Bench | None = None
    """An environment in which to test programs, if a person named one."""
    scope: str = ""
    """Its key, by which a learner finds what it stored."""


@dataclass
class LearnerResult:
    drafts: list[Draft] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    """What was seen and not learned, each with its reason."""
    near_misses: list[str] = field(default_factory=list)
    """Lessons that lack evidence, or that newer runs contradict, each with its reason."""
    no_task: Counter[str] = field(default_factory=Counter)
    """How many runs gave no pipeline for their whole task, by reason."""


@dataclass(frozen=True)
class Learner:
    name: str
    """Also the author of its skills."""
    learn: Callable[[LearnerInput], LearnerResult]
    withdraws: bool
    """Whether a skill that it no longer derives is retired."""
    form: Form = "pipeline"


def shared_scope(scopes: Sequence[Scope]) -> dict[str, str]:
    return {k: v for k, v in scopes[0].items() if all(scope.get(k) == v for scope in scopes)}
