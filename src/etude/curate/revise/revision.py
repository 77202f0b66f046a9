"""From a skill's rejections to a proposed edit, tested on tasks that its proposer never saw."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from etude.curate.revise.cases import MAX_SHOWN, cases_of, replaying, split
from etude.curate.revise.edits import EDITABLE, find_fault, text_of
from etude.errors import EtudeError
from etude.lifecycle.admission import propose
from etude.llm.models import Models
from etude.progress import Progress
from etude.skills.skill import Evidence, Skill
from etude.store.database import Store
from etude.store.versions import FEEDBACK
from etude.verify.paired import Evaluation, compare, keep
from etude.workdir.working_copy import changing_skills

MIN_REJECTIONS = 5
"""On different tasks. Fewer may be one person's taste."""
REPLAYED = "A model wrote the replies of unseen tasks again, and a model judged them."

RevisionTest = Callable[[Skill, Skill, Collection[str]], tuple[Evaluation, str]]
"""Compares an edit with the version in use, on tasks other than those with these request keys.

It gives the result, and a sentence on how it was reached.
"""


@dataclass(frozen=True)
class Revision:
    name: str
    rejections: int
    summary: str = ""
    version: int | None = None
    """The one proposed."""
    evaluation: Evaluation | None = None
    note: str = ""
    """How the edit was tested, or why there is no edit or no test."""


def much_rejected(store: Store) -> list[str]:
    """Return the active skills whose version in use may have enough rejections."""
    with store.reading() as db:
        return [
            name
            for name, given in sorted(db.feedback.by_skill().items())
            if (head := db.versions.head(name)) and head.state == "active"
            if sum((f.version, f.adopted) == (head.version, False) for f in given) >= MIN_REJECTIONS
        ]


def revise(
    store: Store, models: Models, name: str, progress: Progress, test: RevisionTest | None = None
) -> Revision:
    """Propose and test an edit. Without a `test`, some cases are held out and replayed."""
    with store.reading() as db:
        skill = db.skills.find(name)
        cases = cases_of(db, skill)
    rejected = [case for case in cases if not case.feedback.adopted]
    found = Revision(name, len(rejected))
    if len(rejected) < MIN_REJECTIONS:
        lack = f"An edit needs rejections of this version on {MIN_REJECTIONS} different tasks."
        return replace(found, note=lack)
    is_replayed = test is None and skill.form in EDITABLE
    shown, unseen = split(cases) if is_replayed else (rejected[:MAX_SHOWN], [])
    progress(f"Reading the rejections of {name}", 0, 1)
    summary, edit = find_fault(models, skill, shown, store.redactor())
    found = replace(found, summary=summary)
    if edit is None:
        why = "They point to no change of its text." if skill.form in EDITABLE else _by_hand(skill)
        return replace(found, note=why)
    sources = frozenset(case.feedback.episode for case in shown if case.feedback.episode)
    evidence = Evidence(support=len(shown), summary=f"From {len(shown)} rejections: {summary}")
    proposed = _propose(store, replace(edit, evidence=evidence), sources)
    if isinstance(proposed, str):
        return replace(found, note=proposed)
    found = replace(found, version=proposed.version)
    try:
        if test:
            evaluation, how = test(proposed, skill, {case.task for case in shown})
        elif unseen:
            trial = replaying(models, text_of(proposed), text_of(skill))
            evaluation, how = compare(trial, unseen, progress), REPLAYED
        else:
            raise EtudeError("no other feedback has an output to try again. Name an environment.")
    except EtudeError as error:
        found = replace(found, note=f"Not tested: {error}")
        result = found.note
    else:
        found = replace(found, evaluation=evaluation, note=how)
        result = f"Tested: {keep(store, name, proposed.version, evaluation, skill.version, how)}"
    shown_with_it = evidence.model_copy(update={"summary": f"{evidence.summary} {result}"})
    with changing_skills(store) as db:
        db.versions.set_evidence(replace(proposed, evidence=shown_with_it))

    return found


def _propose(store: Store, edit: Skill, sources: frozenset[str]) -> Skill | str:
    """Return the stored version, or why there is none to test. A retest would be a second look."""
    with changing_skills(store, only=()) as db:
        admission = propose(db, edit)
        if admission.change == "proposed":
            db.versions.set_sources(admission.skill, sources)
            return admission.skill
        entries = [
            e for e in db.versions.history(edit.name) if e.holds(edit) and e.author == FEEDBACK
        ]
        if not entries or entries[0].mark != "proposed":
            return "The edit that they point to was turned down before."
        if entries[0].version in db.evaluations.of_skill(edit.name):
            return f"The edit that they point to already waits. See `etude diff {edit.name}`."
        return db.skills.find_version(edit.name, entries[0].version)


def _by_hand(skill: Skill) -> str:
    return f"A {skill.form} is not changed by words. Edit skills/{skill.name}, or retire it."
