"""A plan while it is being made."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from etude.curate.inventory import Member
from etude.lifecycle.curation import Intent
from etude.llm.models import BadReply, ModelError, Models
from etude.progress import Progress
from etude.store.curations import CurationKind, CurationStep
from etude.store.database import Store
from etude.tools.policy import Policy

T = TypeVar("T")


@dataclass(frozen=True)
class Left:
    """A skill that was considered for a step, and stays."""

    name: str
    kind: CurationKind
    why: str
    other: str | None = None
    is_doubt: bool = False
    """Whether a model could settle it."""


class CurationPlan:
    def __init__(
        self,
        store: Store,
        policy: Policy,
        models: Models,
        members: Sequence[Member],
        progress: Progress,
    ) -> None:
        self.store, self.policy, self.models, self.progress = store, policy, models, progress
        self.members = {member.name: member for member in members}
        self.intents: list[Intent] = []
        self.taken: set[Member] = set()
        self.left: list[Left] = []
        self.notes: list[str] = []

    def free(self, *forms: str) -> list[Member]:
        """Return the members that are in no step yet: of these forms, or of all."""
        members = (member for member in self.members.values() if member not in self.taken)
        return [member for member in members if not forms or member.skill.form in forms]

    def add(self, intent: Intent, members: Iterable[Member]) -> None:
        self.intents.append(intent)
        self.taken.update(members)

    def may_retire(self, member: Member, kind: CurationKind, keeper: Member | None = None) -> bool:
        """Return whether a member may be retired, and note the reason if not."""
        why = "you rejected or undid that" if kind in member.spared else member.needed
        if why:
            self.left.append(Left(member.name, kind, why, keeper.name if keeper else None))
        return not why

    def spare(self, step: CurationStep) -> None:
        """Bar this step until its skills' text changes, and any other way of joining them too."""
        is_join = step.kind in ("merge", "generalise")
        for move in step.moves:
            member = self.members.get(move.name)
            if member and member.skill.digest == move.before.digest:
                member.spared.update(("merge", "generalise") if is_join else (step.kind,))

    @property
    def can_ask(self) -> bool:
        return self.models.has("learner") and not self.models.stopped_by

    def asking(self, ask: Callable[[Models], T]) -> T | None:
        """Return the model's answer, or None if there is no usable one. Code then decides alone."""
        if not self.can_ask:
            return None
        try:
            return ask(self.models)
        except BadReply:
            return None
        except ModelError as error:
            self.notes.append(f"{error} The rest was planned without the model.")
            return None
