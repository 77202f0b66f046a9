"""Removing episodes, facts and conversations for good, on request or by age."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from etude.curate.mentions import Tie, User
from etude.episodes.episode import call_key
from etude.errors import EtudeError
from etude.lifecycle.erasure import erase_orphaned_versions, is_only_an_opening
from etude.lifecycle.outcomes import retention_cutoff
from etude.progress import Progress, silently
from etude.skills.skill import PERSON
from etude.store import conversations, facts
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.tools.policy import Policy
from etude.workdir.working_copy import discard, sync


@dataclass
class Selection:
    """What is to be forgotten. Nothing has been changed yet."""

    episodes: dict[str, str] = field(default_factory=dict)
    """Each id, with why it was chosen."""
    doubtful: dict[str, str] = field(default_factory=dict)
    """Those that are left alone, each with why it may belong with the others."""
    openings: set[str] = field(default_factory=set)
    """Those whose sequels are still welcome."""
    runs: set[str] = field(default_factory=set)
    """Keys of the journal."""
    versions: list[tuple[str, int]] = field(default_factory=list)
    """Of skills that came from no episode here, and are for the user or name them."""
    facts: set[int] = field(default_factory=set)
    conversations: set[str] = field(default_factory=set)
    """Keys of what is kept between turns."""
    uses: set[int] = field(default_factory=set)
    """Those of the chosen episodes go with them, as does their feedback."""
    feedback: set[int] = field(default_factory=set)
    jobs: set[str] = field(default_factory=set)
    """In the workers' queue."""


@dataclass(frozen=True)
class Erased:
    journal_rows: int = 0
    versions: int = 0
    derived_again: Sequence[str] = ()
    removed: Sequence[str] = ()
    edited: Sequence[str] = ()
    """Skills that came from the episodes and that a person has edited since. The edit stays."""
    stuck: Sequence[str] = ()
    """Folders of the working copy that could not be rewritten."""


def select_episodes(store: Store, starts: Sequence[str]) -> Selection:
    selection = Selection()
    with store.reading() as db:
        ids = sorted({db.episodes.find_id(start) for start in starts})
        for id, episode in zip(ids, db.episodes.load(ids), strict=True):
            selection.episodes[id] = "named"
            if is_only_an_opening(episode):
                selection.openings.add(id)
        _add_traces(db, selection)
    return selection


def select_user(
    store: Store, id: str, *, everywhere: bool = False, progress: Progress = silently
) -> Selection:
    """Select a user's data. An id that may be an amount or a word counts only as a user's id."""
    store.write_notes()
    user = User(id, store.redactor())
    ties: dict[str, Tie] = {}
    parts_of: dict[str, str | None] = {}
    with store.reading() as db:
        ids = [summary.id for summary in db.episodes.summaries()]
        for done, (own, episode) in enumerate(zip(ids, db.episodes.load(ids), strict=True)):
            ties[own], parts_of[own] = user.tie_to(episode), episode.conversation
            progress("Searching the episodes", done, len(ids))
        runs = [(key, user.tie_to_data(scope, c)) for key, scope, c in db.erasure.journal_entries()]
        is_confirmed = any(tie > Tie.MENTION for tie in [*ties.values(), *(tie for _, tie in runs)])
        least = Tie.MENTION if everywhere or user.is_distinctive(is_confirmed) else Tie.FIELD
        reasons = {
            Tie.LABEL: f"labelled user={id}",
            Tie.FIELD: f"with {id} as a user's id",
            Tie.MENTION: f"with {id} as a whole value",
        }
        selection = Selection()
        theirs = {parts_of[own] for own in ids if ties[own] >= least} - {None}
        for own in ids:
            if ties[own] or parts_of[own] in theirs:
                is_chosen = everywhere or ties[own] >= least
                reason = reasons.get(ties[own], "from the same conversations")
                (selection.episodes if is_chosen else selection.doubtful)[own] = reason
        selection.runs = {key for key, tie in runs if tie >= least}
        selection.conversations = {
            key
            for key, scope, state in db.conversations.every_state()
            if user.tie_to_data(scope, state) >= least
        }
        selection.facts = {
            fact.id
            for fact in db.facts.load()
            if user.tie_to_data(fact.scope, [fact.text, fact.quote]) >= least
        }
        selection.uses = {
            row
            for row, scope in db.erasure.labelled_uses()
            if user.tie_to_data(scope, None) >= least
        }
        selection.feedback = {
            row
            for row, scope, note in db.erasure.feedback_notes()
            if user.tie_to_data(scope, note) >= least
        }
        selection.jobs = {
            job for job, scope in db.jobs.labelled() if user.tie_to_data(scope, None) >= least
        }
        _add_traces(db, selection)
        about_them = filter(user.is_in_skill, db.erasure.sourceless_versions())
        selection.versions = [(skill.name, skill.version) for skill in about_them]
    return selection


def skills_naming(store: Store, id: str) -> list[str]:
    """Return the skills that name a user. Etude's own hold no such values, but a person's may."""
    user = User(id, store.redactor())
    return [skill.name for skill in store.skills.load() if user.is_in_skill(skill)]


def forget(
    store: Store, selection: Selection, policy: Policy, progress: Progress = silently
) -> Erased:
    if replace(selection, doubtful={}) == Selection():
        return Erased()
    sync(store)
    with store.writing() as db:
        others = [id for id in selection.episodes if id not in selection.openings]
        db.erasure.erase_episodes(others, bar_sequels=True)
        db.erasure.erase_episodes(sorted(selection.openings), bar_sequels=False)
        rows = db.erasure.blank_runs(sorted(selection.runs))
        db.erasure.orphan(selection.versions)
        db.facts.erase(selection.facts)
        db.conversations.erase(selection.conversations)
        db.erasure.erase_uses(selection.uses)
        db.erasure.erase_feedback(selection.feedback)
        db.jobs.drop(sorted(selection.jobs))
        db.erasure.set_unfinished(True)
    return _finish(store, policy, rows, progress)


def apply_retention(store: Store, policy: Policy) -> None:
    """Forget what is older than the retention period, and finish an erasure that was cut short."""
    cutoff = retention_cutoff(store)
    with store.reading() as db:
        is_due = db.erasure.is_unfinished()
        expired = Selection() if cutoff is None else _expired(db, cutoff)
    try:
        if expired != Selection():
            forget(store, expired, policy)
        elif is_due:
            _finish(store, policy, 0, silently)
    except EtudeError as error:  # The library is sound, and whoever opened it has other work
        logging.getLogger("etude").warning("etude: %s", error)


def _expired(db: Transaction, cutoff: float) -> Selection:
    ids = db.erasure.expired_episodes(cutoff)
    return Selection(
        episodes=dict.fromkeys(ids, "expired"),
        openings=set(ids),
        runs=set(db.erasure.expired_runs(cutoff)),
        facts=db.facts.expired(cutoff),
        conversations=db.conversations.expired(cutoff),
        uses=db.erasure.expired_uses(cutoff),
        feedback=db.erasure.expired_feedback(cutoff),
    )


def _add_traces(db: Transaction, selection: Selection) -> None:
    """Add what the chosen episodes and conversations have left elsewhere."""
    ids, messages = list(selection.episodes), set[str]()
    selection.runs |= _runs_of(db, ids)
    for episode in db.episodes.load(ids):
        said = (turn.text for turn in episode.turns if turn.role == "user")
        thread = episode.conversation or episode.task
        messages.update(facts.message_digest(episode.scope, thread, text) for text in said)
        if episode.conversation:
            selection.conversations.add(conversations.key_of(episode.conversation, episode.scope))
    selection.facts |= db.facts.ids_from(messages, selection.conversations)
    selection.facts = db.facts.with_superseded(selection.facts)
    selection.conversations = db.conversations.stored_among(selection.conversations)


def _finish(store: Store, policy: Policy, journal_rows: int, progress: Progress) -> Erased:
    """Erase orphaned skills, after learning again so that those with other support stay."""
    affected = list(store.erasure.orphaned_versions())
    if affected:
        from etude.learn.round import Report, learn  # every opening imports this module

        learn(store, [], policy, Report(), progress)
    with store.writing() as db:
        losses = erase_orphaned_versions(db, affected)
        kept = [
            s for name in affected if name not in losses.removed for s in db.skills.load(name=name)
        ]
    stuck = discard(store, affected)
    store.scrub()
    store.erasure.set_unfinished(False)
    edited = [skill.name for skill in kept if skill.author == PERSON]
    again = [skill.name for skill in kept if skill.author != PERSON]
    return Erased(journal_rows, losses.versions, again, losses.removed, edited, stuck)


def _runs_of(db: Transaction, ids: Sequence[str]) -> set[str]:
    """Return the journal's keys for the runs that made any of these episodes' calls."""
    keys: defaultdict[str, set[str]] = defaultdict(set)
    for key, _, call in db.erasure.journal_entries():
        if isinstance(call, dict) and isinstance(arguments := call.get("arguments", {}), dict):
            keys[call_key(str(call.get("name")), arguments)].add(key)
    made = (call for episode in db.episodes.load(ids if keys else []) for call in episode.calls)
    return {key for call in made for key in keys.get(call.key, ())}
