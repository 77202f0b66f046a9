"""Having a model study the episodes that it has not seen, and drafting skills from all notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from etude.episodes.episode import Episode, applies
from etude.learn.learner import Learner, LearnerInput, LearnerResult
from etude.learn.studies.selection import chosen, contrast_to
from etude.learn.studies.votes import StudyNote, Vote, VotedNote, Votes, as_findings
from etude.learn.text_skills import SkillText, as_skill, draft_text, source_of
from etude.lifecycle.admission import learned_by
from etude.llm.models import BadReply, ModelError, Models, NotAsked
from etude.memory.reconcile import NEAREST, fingerprint, reconcile
from etude.skills.skill import PERSON, Draft, Form, Skill
from etude.store.database import Store
from etude.store.studies import Study
from etude.text.tokens import counted

if TYPE_CHECKING:
    from etude.recall.texts import TextIndex

MAX_NOTES = 3  # from one study


@dataclass(frozen=True)
class Subject:
    """What a model is to look for."""

    author: str
    form: Form
    suits: Callable[[Episode], bool]
    ask: Callable[[Models, Sequence[Episode]], list[StudyNote]]
    """Given one episode, or two attempts at one task that ended differently."""
    written: Callable[[StudyNote], SkillText]
    text_of: Callable[[Skill], str]
    """What a stored skill of this form says."""

    @property
    def learner(self) -> Learner:
        def learn(inputs: LearnerInput) -> LearnerResult:
            if inputs.store is None:
                return LearnerResult()
            return _Studier(self, inputs, inputs.store).run()

        return Learner(self.author, learn, withdraws=True, form=self.form)


class _Studier:
    """One subject, in one scope."""

    def __init__(self, subject: Subject, inputs: LearnerInput, store: Store) -> None:
        self._subject, self._inputs, self._findings = subject, inputs, LearnerResult()
        self._store, self._scope = store, inputs.scope
        self._votes = Votes(store.studies.load(subject.author, self._scope))

    def run(self) -> LearnerResult:
        models = self._inputs.models
        if models and models.has("learner"):
            self._study_new(models)
        for key, entry in self._votes.standing.items():
            self._findings.drafts += self._drafts(key, entry)
        return self._findings

    def _study_new(self, models: Models) -> None:
        inputs, forms = self._inputs, f"{self._subject.form} skills"
        outcomes = (True, False) if inputs.learning.from_failures else (True,)
        suitable = [
            episode
            for episode in inputs.newest_first
            if episode.success in outcomes and self._subject.suits(episode)
        ]
        episodes, unusable = chosen(suitable, inputs.learning.episodes), []
        for done, episode in enumerate(episodes):
            if episode.id in self._votes.studied:
                continue
            inputs.progress(f"Studying episodes for {forms}", done, len(episodes))
            other = contrast_to(episode, suitable)
            try:
                self._study(models, [episode, other] if other else [episode])
            except NotAsked:
                _count_reconciling(models, episode)
            except BadReply as error:
                unusable.append(str(error))
            except ModelError:  # The report says why, and the next run goes on from here
                break
        if unusable:
            self._findings.refusals.append(
                f"No {forms} from {counted(len(unusable), 'episode')}. {unusable[0]}"
            )
        if len(episodes) < len(suitable):
            self._findings.refusals.append(
                f"A model looks for {forms} in {len(episodes):,} of {len(suitable):,} episodes, "
                "the newest of each kind. `episodes` under [learning] in etude.toml sets how many."
            )

    def _study(self, models: Models, episodes: Sequence[Episode]) -> None:
        notes = {fingerprint(note.text): note for note in self._subject.ask(models, episodes)}
        votes = [self._vote(models, note, episodes) for note in list(notes.values())[:MAX_NOTES]]
        sources = tuple(source_of(episode, self._inputs.policy) for episode in episodes)
        study = Study(sources, as_findings(list(filter(None, votes))))
        if not models.is_dry:
            with self._store.writing() as db:
                if not db.studies.add(self._subject.author, self._scope, study):
                    return
        self._votes.count(study)

    def _vote(self, models: Models, note: StudyNote, episodes: Sequence[Episode]) -> Vote | None:
        """Return a note's vote.

        One that must wait for approval has no say over those that need not.
        """
        key, is_risky = fingerprint(note.text), self._is_risky(note)
        if key in self._votes.entries:
            return Vote(note=note, change="agree", key=key)
        own = {
            entry.note.text: key
            for key, entry in self._votes.standing.items()
            if not entry.proposed_to and self._is_risky(entry.note) == is_risky
        }
        others = {
            self._subject.text_of(skill): skill
            for skill in self._others.values()
            if not is_risky and applies(skill.scope, episodes[0].scope)
        }
        nearest = self._index.nearest(note.text, [*own, *others], NEAREST)
        sources = {id for text in nearest if text in own for id in self._sources_of(own[text])}
        verdict = reconcile(
            models, note.text, nearest, frozenset(sources | {e.id for e in episodes})
        )
        if verdict.target is None:
            return Vote(note=note, change="add", key=key)
        if (target := nearest[verdict.target]) in own:
            return Vote(note=note, change=verdict.change, key=own[target])
        skill = others[target]
        if verdict.change == "agree":
            return None
        if skill.author == PERSON:
            return Vote(note=note, change="update", key=f"for {skill.name}", proposed_to=skill.name)
        return Vote(note=note, change="add", key=key) if verdict.change == "update" else None

    def _is_risky(self, note: StudyNote) -> bool:
        return bool(self._subject.written(note).risks)

    def _sources_of(self, key: str) -> list[str]:
        return list(self._votes.entries[key].sources)

    def _drafts(self, key: str, entry: VotedNote) -> list[Draft]:
        text, sources = self._subject.written(entry.note), list(entry.sources.values())
        if entry.proposed_to is None:
            return [draft_text(self._inputs.name, text, self._subject.author, key, sources)]
        if (theirs := self._others.get(entry.proposed_to)) is None:
            return []
        skill = as_skill(theirs.name, text, self._subject.author, sources)
        files = {**theirs.files, **skill.files}
        skill = replace(skill, scope=theirs.scope, files=files, executables=theirs.executables)
        return [Draft(skill, key, frozenset(entry.sources))]

    @cached_property
    def _others(self) -> dict[str, Skill]:
        """The active skills of this form that did not come from this library's notes."""
        with self._store.reading() as db:
            own = {old.name for old in learned_by(db, self._subject.author) if old.sources}
            active = db.skills.load(state="active", form=self._subject.form)
        return {skill.name: skill for skill in active if skill.name not in own}

    @cached_property
    def _index(self) -> "TextIndex":
        from etude.recall.texts import TextIndex  # numpy is slow to import

        return TextIndex(self._store)


def _count_reconciling(models: Models, episode: Episode) -> None:
    """Count the most that comparing notes could cost, since a dry run cannot know them."""
    typical = "word " * 50
    for number in range(MAX_NOTES):
        reconcile(models, f"{episode.id} {number} {typical}", [typical] * NEAREST)
