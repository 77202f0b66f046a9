"""Removing episodes, facts and conversations for good, on request or by age."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from etude.curate.mentions import Tie, User
from etude.episodes.episode import call_key
from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.skill import PERSON
from etude.store import conversations, erasure, facts
from etude.store.database import Store
from etude.store.episodes import find_episode, load_episodes, retention_cutoff, summaries
from etude.store.jobs import drop_jobs, labelled_jobs
from etude.store.redactor import redactor_of
from etude.store.schema import feedback, uses
from etude.store.skills import load_skills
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
        ids = sorted({find_episode(db, start) for start in starts})
        for id, episode in zip(ids, load_episodes(db, ids), strict=True):
            selection.episodes[id] = "named"
            if erasure.is_only_an_opening(episode):
                selection.openings.add(id)
        _add_traces(db, selection)
    return selection


def select_user(
    store: Store, id: str, *, everywhere: bool = False, progress: Progress = silently
) -> Selection:
    """An id that could also be an amount or a word counts only where it is called a user's."""
    store.write_notes()
    user = User(id, redactor_of(store))
    ties: dict[str, Tie] = {}
    parts_of: dict[str, str | None] = {}
    with store.reading() as db:
        ids = [summary.id for summary in summaries(db)]
        for done, (own, episode) in enumerate(zip(ids, load_episodes(db, ids), strict=True)):
            ties[own], parts_of[own] = user.tie_to(episode), episode.conversation
            progress("Searching the episodes", done, len(ids))
        runs = [(key, user.tie_to_data(scope, c)) for key, scope, c in erasure.journal_entries(db)]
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
            for key, scope, state in conversations.every_state(db)
            if user.tie_to_data(scope, state) >= least
        }
        selection.facts = {
            fact.id
            for fact in facts.load_facts(db)
            if user.tie_to_data(fact.scope, [fact.text, fact.quote]) >= least
        }
        selection.uses = {
            row
            for row, scope in erasure.labelled_uses(db)
            if user.tie_to_data(scope, None) >= least
        }
        selection.feedback = {
            row
            for row, scope, note in erasure.feedback_notes(db)
            if user.tie_to_data(scope, note) >= least
        }
        selection.jobs = {
            job for job, scope in labelled_jobs(db) if user.tie_to_data(scope, None) >= least
        }
        _add_traces(db, selection)
        about_them = filter(user.is_in_skill, erasure.sourceless_versions(db))
        selection.versions = [(skill.name, skill.version) for skill in about_them]
    return selection


def skills_naming(store: Store, id: str) -> list[str]:
    """Etude's own skills hold no user's values, but a person's may."""
    user = User(id, redactor_of(store))
    with store.reading() as db:
        return [skill.name for skill in load_skills(db) if user.is_in_skill(skill)]


def forget(
    store: Store, selection: Selection, policy: Policy, progress: Progress = silently
) -> Erased:
    if replace(selection, doubtful={}) == Selection():
        return Erased()
    sync(store)
    with store.writing() as db:
        others = [id for id in selection.episodes if id not in selection.openings]
        erasure.erase_episodes(db, others, bar_sequels=True)
        erasure.erase_episodes(db, sorted(selection.openings), bar_sequels=False)
        rows = erasure.blank_runs(db, sorted(selection.runs))
        erasure.orphan(db, selection.versions)
        facts.erase_facts(db, selection.facts)
        conversations.erase_conversations(db, selection.conversations)
        erasure.erase_rows(db, uses, selection.uses)
        erasure.erase_rows(db, feedback, selection.feedback)
        drop_jobs(db, sorted(selection.jobs))
        erasure.set_unfinished(db, True)
    return _finish(store, policy, rows, progress)


def apply_retention(store: Store, policy: Policy) -> None:
    """Forget what is older than the retention period, and finish an erasure that was cut short."""
    cutoff = retention_cutoff(store)
    with store.reading() as db:
        is_due = erasure.is_unfinished(db)
        expired = Selection() if cutoff is None else _expired(db, cutoff)
    try:
        if expired != Selection():
            forget(store, expired, policy)
        elif is_due:
            _finish(store, policy, 0, silently)
    except EtudeError as error:  # The library is sound, and whoever opened it has other work
        logging.getLogger("etude").warning("etude: %s", error)


def _expired(db: Connection, cutoff: float) -> Selection:
    ids = erasure.expired_episodes(db, cutoff)
    return Selection(
        episodes=dict.fromkeys(ids, "expired"),
        openings=set(ids),
        runs=set(erasure.expired_runs(db, cutoff)),
        facts=facts.expired_facts(db, cutoff),
        conversations=conversations.expired_conversations(db, cutoff),
        uses=erasure.expired_rows(db, uses, cutoff),
        feedback=erasure.expired_rows(db, feedback, cutoff),
    )


def _add_traces(db: Connection, selection: Selection) -> None:
    """Add what the chosen episodes and conversations have left elsewhere."""
    ids, messages = list(selection.episodes), set[str]()
    selection.runs |= _runs_of(db, ids)
    for episode in load_episodes(db, ids):
        said = (turn.text for turn in episode.turns if turn.role == "user")
        thread = episode.conversation or episode.task
        messages.update(facts.message_digest(episode.scope, thread, text) for text in said)
        if episode.conversation:
            selection.conversations.add(conversations.key_of(episode.conversation, episode.scope))
    selection.facts |= facts.facts_from(db, messages, selection.conversations)
    selection.facts = facts.with_superseded(db, selection.facts)
    selection.conversations = conversations.stored_among(db, selection.conversations)


def _finish(store: Store, policy: Policy, journal_rows: int, progress: Progress) -> Erased:
    """Learning comes first, so a skill that can do without the episodes stays as it is."""
    with store.reading() as db:
        affected = list(erasure.orphaned_versions(db))
    if affected:
        from etude.learn.round import Report, learn  # every opening imports this module

        learn(store, [], policy, Report(), progress)
    with store.writing() as db:
        losses = erasure.erase_orphaned_versions(db, affected)
        kept = [
            s for name in affected if name not in losses.removed for s in load_skills(db, name=name)
        ]
    stuck = discard(store, affected)
    store.backend.scrub()
    with store.writing() as db:
        erasure.set_unfinished(db, False)
    edited = [skill.name for skill in kept if skill.author == PERSON]
    again = [skill.name for skill in kept if skill.author != PERSON]
    return Erased(journal_rows, losses.versions, again, losses.removed, edited, stuck)


def _runs_of(db: Connection, ids: Sequence[str]) -> set[str]:
    """The journal's keys for the runs that made any of these episodes' calls."""
    keys: defaultdict[str, set[str]] = defaultdict(set)
    for key, _, call in erasure.journal_entries(db):
        if isinstance(call, dict) and isinstance(arguments := call.get("arguments", {}), dict):
            keys[call_key(str(call.get("name")), arguments)].add(key)
    made = (call for episode in load_episodes(db, ids if keys else []) for call in episode.calls)
    return {key for call in made for key in keys.get(call.key, ())}
