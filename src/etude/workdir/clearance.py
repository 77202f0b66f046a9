"""The one check that all learned text passes before it is written to `skills/` or exported.

Those folders are committed and shared, and `forget` cannot reach them. So a version that holds
what only a few tasks or users had stays in the database, whole and in use. Nothing is blanked, and
so what runs is always what the gate tested. A version that is not yet checked is not written.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from etude.dsl.phrases import listed
from etude.skills.call_graph import pipeline_of
from etude.skills.rarity import MIN_TASKS, TermCounts
from etude.skills.skill import PERSON, Skill
from etude.store.clearances import Clearance
from etude.store.database import Store
from etude.store.transaction import Transaction

MAX_NEWEST = 2000
MAX_NEWEST_BYTES = 16_000_000
"""Terms are counted in a skill's sources, and in this many of the newest episodes."""
MIN_TASKS_BY_AUTHOR = {"lessons": 2}
"""A coding lesson is for the project whose sessions taught it, and is learned from two of them."""
TERMS_SHOWN = 3


@dataclass(frozen=True)
class _Pending:
    skill: Skill
    sources: frozenset[str]
    terms: set[str]
    names: set[str]
    """Those of its terms that may be people's names."""


def check_skills(store: Store, names: Collection[str] | None = None, again: bool = False) -> None:
    """Check these skills' versions in use, or all, unless that has been done.

    With `again`, also those whose verdict new episodes may have changed. Counting holds no lock.
    """
    with store.reading() as db:
        before = db.clearances.load(names)
        if not before:
            return
        episodes = db.episodes.count()
        skills = db.skills.load(among=None if names is None else before.keys())
        due = [
            skill
            for skill in skills
            if skill.name in before and _is_due(skill, before[skill.name], episodes, again)
        ]
        found = list(_clearances(db, due, episodes))
    if not found:
        return
    with store.writing() as db:
        written = {name for name, seen in db.checkouts.load(names).items() if seen.digest}
        now = db.clearances.load(names)
        for skill, clearance in found:
            head = db.versions.head(skill.name)
            # Another process may have replaced or approved it meanwhile.
            if head and head.version == skill.version and now.get(skill.name) == before[skill.name]:
                db.clearances.save(skill.name, skill.version, clearance)
    if leaving := [skill.name for skill, new in found if new.reason and skill.name in written]:
        store.warn(
            f"Taking {listed(leaving[:TERMS_SHOWN])}{_and_more(leaving)} out of skills/, for text "
            "that may be someone's own. The library keeps them, and `etude show NAME` says more."
        )


def _is_due(skill: Skill, clearance: Clearance | None, episodes: int, again: bool) -> bool:
    from etude.skills.contents import terms_quoted_by  # It imports every form.

    if clearance is None or clearance.approved:
        return clearance is None
    # More tasks may make a term common, and a second user makes the first one's skills their own.
    may_change = bool(clearance.reason) or "user" in skill.scope
    if again and may_change and clearance.episodes != episodes:
        return True
    return terms_quoted_by(skill.evidence) != set(clearance.quoted)


def _clearances(
    db: Transaction, skills: Sequence[Skill], episodes: int
) -> Iterator[tuple[Skill, Clearance]]:
    """Yield each skill with its clearance. The episodes are read once for all of them."""
    from etude.skills.contents import terms_of, terms_quoted_by
    from etude.skills.people import names_asked_for

    def clearance(skill: Skill, reason: str) -> Clearance:
        return Clearance(reason, episodes, tuple(sorted(terms_quoted_by(skill.evidence))))

    pending = []
    for skill in skills:
        sources = db.skills.sources_of(skill)
        if _was_approved(db, skill):
            yield skill, Clearance(approved=True)
        elif not sources and _is_from_a_conversation(db, skill):
            yield skill, clearance(skill, "it comes from one conversation")
        else:
            names = names_asked_for(pipeline_of(skill)) if skill.form == "pipeline" else set()
            pending.append(_Pending(skill, sources, terms_of(skill) | names, names))
    if not pending:
        return
    newest, size = [], 0
    for summary in db.episodes.summaries(count=MAX_NEWEST):
        if (size := size + summary.size) > MAX_NEWEST_BYTES:
            break
        newest.append(summary)
    ids = {summary.id for summary in newest}.union(*(each.sources for each in pending))
    terms = set[str]().union(*(each.terms for each in pending))
    names = set[str]().union(*(each.names for each in pending))
    counts = TermCounts(terms, db.episodes.load_with_ids(sorted(ids)), names=names)
    users = {summary.scope.get("user") for summary in newest}
    for each in pending:
        others = users - {None, each.skill.scope.get("user")}
        yield each.skill, clearance(each.skill, _reason(each, counts, bool(others)))


def _reason(pending: _Pending, counts: TermCounts, has_other_users: bool) -> str:
    """Return why a version may not be written out, or nothing if it may."""
    from etude.skills.people import people_listed_in

    skill, sources, terms = pending.skill, pending.sources, pending.terms
    if "user" in skill.scope and sources and has_other_users:
        return "it was learned from one user, whose id its folder would hold"
    # A model's word may stand in some other episode by chance. A pipeline has no words of its own.
    among = sources if sources and skill.form != "pipeline" else None
    fewest = MIN_TASKS_BY_AUTHOR.get(skill.author, MIN_TASKS)
    if rare := counts.rare(terms, among, fewest):
        return f"fewer than {fewest} tasks or users had {_some(rare)}"
    personal = counts.personal(terms, sources, pending.names)
    if skill.form == "pipeline":
        personal |= people_listed_in(pipeline_of(skill))
    if personal:
        return f"it lists {_some(personal)}, which may each be one person's"
    return ""


def _was_approved(db: Transaction, skill: Skill) -> bool:
    """Return whether a person approved its text, before approvals were noted here.

    That does not hold for a pipeline, whose wordings are too many to have been read.
    """
    head = db.versions.head(skill.name)
    is_approved = head and (head.state, head.state_set_by) == ("active", PERSON)
    return bool(is_approved) and skill.form != "pipeline"


def _is_from_a_conversation(db: Transaction, skill: Skill) -> bool:
    """Return whether it waits for a person, and came from talk whose words cannot be counted."""
    if skill.form == "strategy" and skill.evidence and skill.evidence.lacks:
        return True
    entry = next(e for e in db.versions.history(skill.name) if e.version == skill.version)
    return entry.via == "proposal" and skill.state == "candidate"


def _some(terms: Collection[str]) -> str:
    shown = sorted(terms, key=lambda term: (-len(term), term))[:TERMS_SHOWN]
    return ", ".join(f'"{term:.60}"' for term in shown) + _and_more(terms)


def _and_more(items: Collection[str]) -> str:
    return f" and {len(items) - TERMS_SHOWN:,} more" if len(items) > TERMS_SHOWN else ""
