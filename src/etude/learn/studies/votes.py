"""Notes, and the votes that they cast for and against each other."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import JsonValue, TypeAdapter

from etude.episodes.episode import Frozen
from etude.memory.reconcile import ReconcileChange
from etude.store.studies import Study, StudySource

FIRST_VOTES = 2
FULL = 50
"""With so many entries standing, a vote against one counts for more."""
AGAINST, AGAINST_WHEN_FULL = 1, 3


class StudyNote(Frozen):
    """One lesson or workflow, as a model drew it from one study."""

    text: str
    """All that it says, which is what is compared."""
    title: str = ""
    body: str
    """The file of its form."""


class Vote(Frozen):
    note: StudyNote
    change: ReconcileChange
    key: str
    """The entry that it is for or against."""
    proposed_to: str | None = None
    """A person's skill that the note would improve."""


VOTES = TypeAdapter(list[Vote])


@dataclass
class VotedNote:
    note: StudyNote
    proposed_to: str | None
    votes: int = 0
    sources: dict[str, StudySource] = field(default_factory=dict)
    opposed_by: set[str] = field(default_factory=set)


class Votes:
    """Each task has one vote for an entry and one against it, however often it was tried."""

    def __init__(self, studies: Iterable[Study]) -> None:
        self.entries: dict[str, VotedNote] = {}
        self.studied: set[str] = set()
        for study in studies:
            self.count(study)

    @property
    def standing(self) -> dict[str, VotedNote]:
        return {key: entry for key, entry in self.entries.items() if entry.votes}

    def count(self, study: Study) -> None:
        self.studied.update(source.episode for source in study.sources)
        for vote in VOTES.validate_python(study.findings):
            if vote.change == "remove":
                self._oppose(vote.key, study.sources[0].task)
            else:
                self._support(vote, study.sources)

    def _support(self, vote: Vote, sources: tuple[StudySource, ...]) -> None:
        """Count a vote for an entry.

        If its first note was forgotten, this one gives it its words.
        """
        entry = self.entries.setdefault(vote.key, VotedNote(vote.note, vote.proposed_to))
        earlier, main = entry.sources.values(), sources[0]
        if all(source.task != main.task for source in earlier):
            entry.votes += 1 if earlier else FIRST_VOTES
        # One user's conversation must not reword what is told to others.
        user = main.scope.get("user")
        if vote.change == "update" and all(user in (None, s.scope.get("user")) for s in earlier):
            entry.note = vote.note
        entry.sources |= {source.episode: source for source in sources}

    def _oppose(self, key: str, task: str) -> None:
        if (entry := self.entries.get(key)) and task not in entry.opposed_by:
            entry.opposed_by.add(task)
            weight = AGAINST_WHEN_FULL if len(self.standing) >= FULL else AGAINST
            entry.votes = max(0, entry.votes - weight)


def as_findings(votes: list[Vote]) -> JsonValue:
    return [vote.model_dump(exclude_defaults=True) for vote in votes]
