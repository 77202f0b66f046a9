"""Putting requests to recall, and testing other descriptions on unseen ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.labs.triggers.descriptions import by_a_model, described, with_phrases
from etude.labs.triggers.requests import (
    TriggerRequest,
    distinct,
    from_a_model,
    from_episodes,
    halves,
)
from etude.lifecycle.admission import propose
from etude.llm.models import ModelError, Models
from etude.progress import Progress, silently
from etude.recall.skills import TrialIndex
from etude.skills.restrictions import is_person_only
from etude.skills.skill import Evidence, Skill
from etude.store.database import Store
from etude.workdir.working_copy import changing_skills, sync

AUTHOR = "triggers"
FORMS = ("guide", "workflow", "program")
"""A pipeline is chosen by its wordings, and a strategy by its situation."""
MIN_REQUESTS = 6
"""Fitting requests, of which half are kept from the proposer."""
MAX_BORROWED = 100
"""Other skills' requests, which this one should not be recalled for."""


@dataclass(frozen=True)
class Score:
    fitting: int
    unfitting: int
    wrong: tuple[TriggerRequest, ...]

    @property
    def recalled(self) -> int:
        return self.fitting - sum(request.fits for request in self.wrong)

    @property
    def false_alarms(self) -> int:
        return sum(not request.fits for request in self.wrong)

    def beats(self, other: "Score") -> bool:
        """Better in one way, and worse in neither."""
        is_as_good = self.recalled >= other.recalled and self.false_alarms <= other.false_alarms
        return is_as_good and len(self.wrong) < len(other.wrong)


@dataclass
class TriggerFinding:
    skill: Skill
    requests: list[TriggerRequest]
    score: Score
    note: str = ""
    description: str | None = None
    """One that measured better."""
    held_out: tuple[Score, Score] | None = None
    """Of the present description, and of the best other."""
    version: int | None = None
    """The proposed one."""


@dataclass
class Triggers:
    store: Store
    models: Models
    k: int = 3
    scope: Scope = field(default_factory=dict)
    progress: Progress = silently

    def __post_init__(self) -> None:
        self._index = TrialIndex(self.store)
        self._recalled: dict[tuple[object, ...], list[str]] = {}
        self._own: dict[str, list[TriggerRequest]] = {}

    def check(
        self, names: Sequence[str], given: Mapping[str, list[TriggerRequest]], may_propose: bool
    ) -> list[TriggerFinding]:
        """Return findings for the named skills or, with none named, for each that has requests."""
        sync(self.store)
        with self.store.reading() as db:
            for name in (*names, *given):
                _require_recallable(db.skills.find(name))
            active = {s.name: s for s in db.skills.load(state="active") if _is_recallable(s)}
            recorded = from_episodes(db)
        for name in sorted(active.keys() & {*given, *recorded, *names}):
            scope = {**self.scope, **active[name].scope}
            listed = (replace(request, scope=scope) for request in given.get(name, ()))
            own = distinct(listed, recorded.get(name, ()))
            self._own[name] = [r for r in own if applies(active[name].scope, r.scope)]
        pool = distinct(*([r for r in own if r.fits] for own in self._own.values()))
        pool.sort(key=lambda request: request.mark)
        chosen, findings = list(dict.fromkeys(names or given or self._own)), []
        try:
            for done, name in enumerate(chosen):
                self.progress("Putting requests to recall", done, len(chosen))
                findings.append(self._measured(active[name], pool, may_write=name in names))
            for done, finding in enumerate(findings):
                self.progress("Trying other descriptions", done, len(findings))
                if finding.score.wrong:
                    self._improve(finding, may_propose)
        finally:
            self._index.close()
        return findings

    def _measured(
        self, skill: Skill, pool: Sequence[TriggerRequest], may_write: bool
    ) -> TriggerFinding:
        own, note = self._own[skill.name], ""
        if may_write and sum(r.fits for r in own) < MIN_REQUESTS and self.models.has("learner"):
            try:
                written = from_a_model(self.models, skill, self._sources(skill))
            except ModelError as error:
                written, note = [], str(error)
            own = distinct(own, (replace(r, scope={**self.scope, **skill.scope}) for r in written))
        marks = {request.mark for request in own}
        others = (r for r in pool if r.mark not in marks and applies(skill.scope, r.scope))
        requests = own + [replace(r, fits=False) for r in islice(others, MAX_BORROWED)]
        return TriggerFinding(skill, requests, self._score(skill.name, requests), note)

    def _improve(self, finding: TriggerFinding, may_propose: bool) -> None:
        skill, (seen, unseen) = finding.skill, halves(finding.requests)
        if finding.score.fitting < MIN_REQUESTS:
            finding.note = finding.note or (
                f"Testing another description takes {MIN_REQUESTS} requests of its own."
            )
            return
        now = self._score(skill.name, seen)
        trials = [described(skill, text) for text in self._descriptions(finding, seen, now)]
        scores = [self._score(skill.name, seen, trial) for trial in trials]
        better = [at for at, score in enumerate(scores) if score.beats(now)]
        if not better:
            finding.note = finding.note or "No better description was found."
            return
        # Only one goes on, since the best of several on the unseen half would be chosen by it.
        best = trials[min(better, key=lambda at: len(scores[at].wrong))]
        before, after = (self._score(skill.name, unseen, trial) for trial in (None, best))
        finding.held_out = before, after
        if not after.beats(before):
            finding.note = "Another description was tried, and did no better on unseen requests."
        elif rival := self._displaced(best, finding.requests):
            finding.note = f"A better description was found, but it would crowd out {rival}."
        else:
            finding.description = best.description
            finding.note = self._propose(finding, best) if may_propose else ""

    def _descriptions(
        self, finding: TriggerFinding, seen: Sequence[TriggerRequest], now: Score
    ) -> list[str]:
        if not now.wrong:
            return []
        with self.store.reading() as db:
            runs = list(db.episodes.load([r.episode for r in seen if r.episode]))
        skill = finding.skill
        texts = with_phrases(skill, seen, [r for r in now.wrong if r.fits], runs)
        if self.models.has("learner"):
            try:
                sources = self._sources(skill)
                texts.insert(0, by_a_model(self.models, skill, seen, now.wrong, runs, sources))
            except ModelError as error:
                finding.note = str(error)
        return list(map(self.store.redactor().text, texts))

    def _displaced(self, trial: Skill, requests: Sequence[TriggerRequest]) -> str | None:
        """Return a skill that would no longer be recalled for one of these that is its own."""
        shared = {request.mark for request in requests}
        for name, own in self._own.items():
            if name == trial.name:
                continue
            for request in own:
                is_found = request.fits and request.mark in shared and name in self._names(request)
                if is_found and name not in self._names(request, trial):
                    return name
        return None

    def _propose(self, finding: TriggerFinding, trial: Skill) -> str:
        assert finding.held_out
        skill, (before, after) = finding.skill, finding.held_out
        summary = (
            "Only the description differs. On unseen requests it was recalled for "
            f"{after.recalled} of {after.fitting} (before: {before.recalled}), and wrongly for "
            f"{after.false_alarms} of {after.unfitting} (before: {before.false_alarms})."
        )
        proof = skill.evidence or Evidence()
        proof = proof.model_copy(update={"summary": f"{summary} {proof.summary}".strip()})
        with changing_skills(self.store) as db:
            if db.skills.find(skill.name).digest != skill.digest:
                return "It was not proposed, since the skill changed meanwhile."
            propose(db, replace(trial, author=AUTHOR, evidence=proof))
            entry = next(entry for entry in db.versions.history(skill.name) if entry.holds(trial))
            if entry.mark != "proposed":
                return f"That was version {entry.version}, and is not proposed again."
            db.versions.set_sources(
                replace(trial, version=entry.version), db.skills.sources_of(skill)
            )
        finding.version = entry.version
        return ""

    def _score(
        self, name: str, requests: Sequence[TriggerRequest], trial: Skill | None = None
    ) -> Score:
        wrong = tuple(r for r in requests if (name in self._names(r, trial)) != r.fits)
        fitting = sum(request.fits for request in requests)
        return Score(fitting, len(requests) - fitting, wrong)

    def _names(self, request: TriggerRequest, trial: Skill | None = None) -> list[str]:
        tried = trial and (trial.name, trial.description)
        key = request.text, frozenset(request.scope.items()), tried
        if key not in self._recalled:
            self._recalled[key] = self._index.names(request.text, self.k, request.scope, trial)
        return self._recalled[key]

    def _sources(self, skill: Skill) -> frozenset[str]:
        return self.store.skills.sources_of(skill)


def _is_recallable(skill: Skill) -> bool:
    return skill.state == "active" and skill.form in FORMS and not is_person_only(skill)


def _require_recallable(skill: Skill) -> None:
    if skill.form not in FORMS:
        raise EtudeError(
            f"{skill.name} is a {skill.form}, which is not chosen by its description. "
            "Name a guide, a workflow or a program."
        )
    if not _is_recallable(skill):
        cause = "is for a person to start" if skill.state == "active" else "is not active"
        raise EtudeError(f"{skill.name} {cause}, so it is never recalled. Leave it out.")
