"""Reconciling a strategy with the stored ones, and storing it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from etude.episodes.episode import Scope
from etude.learn.prose_risks import risks_in_prose, waits_for
from etude.learn.text_skills import name_from
from etude.lifecycle.admission import submit, withdraw
from etude.llm.models import ModelError, Models
from etude.memory.reconcile import NEAREST, ReconcileChange, fingerprint, reconcile
from etude.skills.skill import PERSON, Draft, Evidence, Skill, State, skill_markdown
from etude.skills.strategy import ALWAYS, FILE_NAME, Stored, Strategy, stored, strategy_in
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.strategies.index import CLOSE, StrategyIndex, situation_of
from etude.text.clauses import contradict
from etude.workdir.working_copy import changing_skills, is_free, sync, write_new_folder

RELATIONS: dict[ReconcileChange, str] = {
    "agree": "says the same as",
    "update": "improves on",
    "remove": "contradicts",
}


@dataclass(frozen=True)
class StrategyOrigin:
    """Where a strategy came from, if no person told it."""

    author: str
    summary: str
    sources: frozenset[str] = frozenset()
    is_candidate: bool = False
    """Whether it waits for a person, whatever it says."""


@dataclass(frozen=True)
class StrategyKeeper:
    store: Store
    index: StrategyIndex
    models: Models | None
    scope: Scope

    def tell(self, strategy: Strategy) -> Stored:
        """Store a person's strategy, active at once. Replacing another is only proposed."""
        strategy = self._redacted(strategy)
        with self.store.reading() as db:
            same = self._repeated(db, strategy)
            notes = [self._conflict(db, strategy)]
        if same:
            return self._tell_again(same, strategy, notes[0])
        change, other = self._compared(strategy)
        if other and not notes[0]:
            notes.append(
                f"A model says that it {RELATIONS[change]} {other}. "
                f"Both stand until you run `etude retire {other}`."
            )
        return self._create(strategy, StrategyOrigin(PERSON, " ".join(filter(None, notes))))

    def offer(self, strategy: Strategy, origin: StrategyOrigin) -> Stored | None:
        """Store a learner's strategy if it adds something. It replaces only the learner's own."""
        strategy = self._redacted(strategy)
        strategy = strategy.model_copy(update={"priority": None})  # only a person sets one
        with self.store.reading() as db:
            if self._repeated(db, strategy):
                return None
        change, other = self._compared(strategy, origin.sources)
        if other is None:
            return self._create(strategy, origin)
        if change == "agree":
            return None
        with self.store.reading() as db:
            head, old = db.versions.head(other), db.skills.find(other)
        is_own = head and PERSON not in (old.author, head.state_set_by) and not head.held
        is_own = is_own and (old.author, old.scope) == (origin.author, self.scope)
        summary = f"{origin.summary} It {RELATIONS[change]} {other}."
        origin = replace(origin, summary=summary, is_candidate=origin.is_candidate or not is_own)
        revised = self._skill(other, strategy, origin)
        if revised.state == "candidate":
            return self._create(strategy, origin)
        if change == "remove":
            new = self._create(strategy, origin)
        else:
            new = stored(strategy, other, note=summary)
        with changing_skills(self.store) as db:
            if change == "remove":
                withdraw(db, [other])
            else:
                submit(db, [Draft(revised, _key(strategy), origin.sources)])

        return new

    def promote(self, strategy: Strategy, origin: StrategyOrigin) -> Stored | None:
        """Put a learner's candidate to use, now that more speaks for it. A person's word stands."""
        strategy = self._redacted(strategy)
        with self.store.reading() as db:
            waiting = self._repeated(db, strategy)
        if waiting is None:
            return self._create(strategy, origin)
        if (waiting.state, waiting.author) != ("candidate", origin.author):
            return None
        revised = self._skill(waiting.name, strategy, origin)
        with changing_skills(self.store, only=[waiting.name]) as db:
            (admission,) = submit(db, [Draft(revised, _key(strategy), origin.sources)])
        return stored(strategy, waiting.name, admission.skill.state, origin.summary)

    def _redacted(self, strategy: Strategy) -> Strategy:
        texts = [strategy.words, strategy.when, strategy.do, *strategy.conditions]
        words, when, do, *conditions = self.store.redactor().together(texts)
        update = {"words": words, "when": when, "do": do, "conditions": tuple(conditions)}
        return strategy.model_copy(update=update)

    def _repeated(self, db: Transaction, strategy: Strategy) -> Skill | None:
        mark = fingerprint(strategy.words)
        alike = self._here(db.skills.with_key(f"% {mark}"))
        return next((s for s in alike if fingerprint(strategy_in(s).words) == mark), None)

    def _conflict(self, db: Transaction, new: Strategy) -> str:
        for skill in self._here(db.skills.with_key(f"{_key(new).split()[0]} %")):
            old = strategy_in(skill)
            is_rival = skill.state == "active" and old.conditions == new.conditions
            if is_rival and contradict(old.do, new.do):
                return (
                    f"It contradicts {skill.name}, which is kept. Where both apply, the higher "
                    "priority is followed, and then the newer."
                )
        return ""

    def _here(self, skills: Sequence[Skill]) -> list[Skill]:
        return [s for s in skills if s.scope == self.scope and s.form == "strategy"]

    def _compared(
        self, strategy: Strategy, sources: frozenset[str] = frozenset()
    ) -> tuple[ReconcileChange, str | None]:
        """Return a model's verdict and its target. Only like situations can replace another."""
        if not (self.models and self.models.has("learner")) or strategy.kind == "parent":
            return "add", None
        found = self.index.search(situation_of(strategy.when), NEAREST, self.scope)
        near = [hit.entry.strategy for hit in found if hit.likeness >= CLOSE]
        try:
            verdict = reconcile(self.models, strategy.words, [s.words for s in near], sources)
        except ModelError:
            return "add", None
        return verdict.change, None if verdict.target is None else near[verdict.target].name

    def _tell_again(self, skill: Skill, told: Strategy, conflict: str) -> Stored:
        """Bring back a strategy that was retired or overruled, perhaps with another priority."""
        strategy = strategy_in(skill)
        if told.priority is not None:
            strategy = strategy.model_copy(update={"priority": told.priority})
        is_revised = bool(conflict) or strategy != strategy_in(skill)
        if skill.state == "active" and not is_revised:
            return stored(strategy, skill.name, note="It was known already.")
        sync(self.store)
        with changing_skills(self.store) as db:
            if head := db.versions.head(skill.name):
                new = replace(head, state="active", state_set_by=PERSON)
                if is_revised:
                    files = {**skill.files, FILE_NAME: strategy.to_bytes()}
                    again = db.versions.add(replace(skill, files=files, author=PERSON), "add")
                    new = replace(new, version=again.version, held=True)
                db.versions.move_head(head, new)

        return stored(strategy, skill.name, note=f"It was known, and now holds. {conflict}".strip())

    def _create(self, strategy: Strategy, origin: StrategyOrigin) -> Stored:
        by_person = origin.author == PERSON
        with self.store.writing() as db:
            if same := self._repeated(db, strategy):  # another writer was quicker
                return stored(strategy_in(same), same.name, same.state)
            skill = self._skill(self._name(db, strategy), strategy, origin)
            learner = None if by_person else origin.author
            head = Head(
                skill.name, 1, skill.state, origin.author, learner, _key(strategy), by_person
            )
            skill = db.versions.create_skill(head, skill, "add" if by_person else "learning")
            db.versions.set_sources(skill, origin.sources)
            if by_person:
                write_new_folder(self.store, head, skill)
        if not by_person:  # Its text is checked first.
            sync(self.store, only=[skill.name])
        waits = skill.evidence and skill.evidence.lacks
        note = f"{origin.summary} It waits: {waits}." if waits else origin.summary
        return stored(strategy, skill.name, skill.state, note)

    def _name(self, db: Transaction, strategy: Strategy) -> str:
        mark = fingerprint(f"{strategy.words} {sorted(self.scope.items())}")
        is_split = strategy.when not in (ALWAYS, strategy.do)
        gist = f"{situation_of(strategy.when)} {strategy.do}" if is_split else strategy.words
        wish = name_from(gist, f"strategy-{mark[:6]}")
        name, number = wish, 0
        while not is_free(self.store, db, name):
            name, number = f"{wish}-{fingerprint(f'{mark}{number}')[:6]}", number + 1
        return name

    def _skill(self, name: str, strategy: Strategy, origin: StrategyOrigin) -> Skill:
        lacks = None
        if origin.is_candidate:
            lacks = f"no person has vouched for it. Read it, then `etude approve {name}`"
        elif origin.author != PERSON:
            lacks = waits_for(risks_in_prose(strategy.words), name)
        state: State = "candidate" if lacks else "active"
        evidence = Evidence(support=len(origin.sources), summary=origin.summary, lacks=lacks)
        parts = "".join(f"- {label.capitalize()}: {text}\n" for label, text in strategy.parts)
        body = f"{parts}\nEtude's advice comes from `{FILE_NAME}`."
        files = {
            "SKILL.md": skill_markdown(name, strategy.words, body),
            FILE_NAME: strategy.to_bytes(),
        }
        kept = evidence if origin.summary else None
        return Skill(
            name, strategy.words, "strategy", files, origin.author, self.scope, state, kept
        )


def _key(strategy: Strategy) -> str:
    return f"{fingerprint(situation_of(strategy.when))} {fingerprint(strategy.words)}"
