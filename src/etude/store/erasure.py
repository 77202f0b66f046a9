"""Removing episodes, and all that was made of them, from the database and from its files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue
from sqlalchemy import (
    Connection,
    Table,
    Text,
    bindparam,
    cast,
    delete,
    exists,
    insert,
    select,
    update,
)

from etude.episodes.episode import Episode, Scope
from etude.skills.skill import PERSON, Skill, skill_markdown
from etude.store.columns import batches
from etude.store.episodes import WHOLE
from etude.store.model_calls import erase_orphaned_replies
from etude.store.rounds import erase_derived
from etude.store.schema import (
    counters,
    episode_prefixes,
    episodes,
    feedback,
    forgotten,
    journal,
    provenance,
    skills,
    uses,
    vectors,
    versions,
)
from etude.store.skills import find_version, of_version
from etude.store.versions import (
    FEEDBACK,
    Head,
    HistoryEntry,
    add_version,
    head_of,
    history,
    move_head,
    raise_revision,
)

ERASED = "This skill was erased with the episodes that it came from."

_UNFINISHED = counters.c.name == "erasing"
_NOT_BLANK = cast(journal.c.call, Text) != "null"
_ORPHANED = ~exists().where(episodes.c.id == provenance.c.episode)


@dataclass
class SkillLosses:
    versions: int = 0
    removed: list[str] = field(default_factory=list)
    """Skills that are gone, or of which only a person's decision is left."""


def expired_episodes(db: Connection, cutoff: float) -> list[str]:
    c = episodes.c
    return list(db.scalars(select(c.id).where((c.stored_at < cutoff) | (c.started_at < cutoff))))


def expired_runs(db: Connection, cutoff: float) -> list[str]:
    """The keys under which the journal holds a call that is too old."""
    query = select(journal.c.key).where(journal.c.stored_at < cutoff, _NOT_BLANK)
    return list(db.scalars(query.distinct()))


def journal_entries(db: Connection) -> Iterator[tuple[str, Scope, JsonValue]]:
    query = select(journal.c.key, journal.c.scope, journal.c.call).where(_NOT_BLANK)
    return ((key, scope, call) for key, scope, call in db.execute(query))


def expired_rows(db: Connection, table: Table, cutoff: float) -> set[int]:
    """Of uses, or of feedback."""
    return set(db.scalars(select(table.c.id).where(table.c.at < cutoff)))


def labelled_uses(db: Connection) -> Iterator[tuple[int, Scope]]:
    query = select(uses.c.id, uses.c.scope).where(cast(uses.c.scope, Text) != "{}")
    return ((id, scope) for id, scope in db.execute(query))


def feedback_notes(db: Connection) -> Iterator[tuple[int, Scope, str]]:
    query = select(feedback.c.id, feedback.c.scope, feedback.c.note)
    return ((id, scope, note) for id, scope, note in db.execute(query))


def erase_rows(db: Connection, table: Table, ids: Iterable[int]) -> None:
    if rows := [{"row": id} for id in ids]:
        db.execute(delete(table).where(table.c.id == bindparam("row")), rows)


def is_only_an_opening(episode: Episode) -> bool:
    """Many conversations start with the same words, so these must not bar the others."""
    return not episode.calls and sum(turn.role == "user" for turn in episode.turns) <= 1


def erase_episodes(db: Connection, ids: Sequence[str], *, bar_sequels: bool) -> None:
    """Only digests stay, by which each episode and its shorter forms are refused from now on.

    With `bar_sequels`, so is any longer episode that holds one of them.
    """
    c = episode_prefixes.c
    for part in batches(ids):
        marks = set(db.scalars(select(c.prefix).where(c.episode.in_(part))))
        digests = sorted(marks if bar_sequels else {mark.removeprefix(WHOLE) for mark in marks})
        for some in batches(digests):
            db.execute(delete(forgotten).where(forgotten.c.digest.in_(some)))
            db.execute(insert(forgotten), [{"digest": digest} for digest in some])
        db.execute(delete(episodes).where(episodes.c.id.in_(part)))
    erase_orphaned_replies(db)
    if ids:
        erase_derived(db)


def blank_runs(db: Connection, keys: Sequence[str]) -> int:
    """The rows stay: without them, a run under the same key would make its writes again."""
    blank = update(journal).values(call=None, scope={}, task="").where(_NOT_BLANK)
    return sum(db.execute(blank.where(journal.c.key.in_(part))).rowcount for part in batches(keys))


def set_unfinished(db: Connection, unfinished: bool) -> None:
    """Erasing takes several steps, and one that is cut short is taken up at the next opening."""
    db.execute(delete(counters).where(_UNFINISHED))
    if unfinished:
        db.execute(insert(counters).values(name="erasing", value=1))


def is_unfinished(db: Connection) -> bool:
    return db.scalar(select(counters.c.value).where(_UNFINISHED)) is not None


def orphaned_versions(db: Connection) -> dict[str, list[int]]:
    """For each skill, the versions that came from an episode that is gone."""
    found = defaultdict(list)
    query = select(provenance.c.skill, provenance.c.version).where(_ORPHANED).distinct()
    for name, version in db.execute(query.order_by(provenance.c.skill)):
        found[name].append(version)
    return found


def sourceless_versions(db: Connection) -> Iterator[Skill]:
    """Those that neither a person wrote nor episodes here gave: an agent's, or a teammate's."""
    c = versions.c
    query = select(c.skill, c.version).where(c.author != PERSON)
    rows = db.execute(query.where(~exists().where(of_version(provenance)))).all()
    return (find_version(db, name, version) for name, version in rows)


def orphan(db: Connection, chosen: Iterable[tuple[str, int]]) -> None:
    """Let these versions go the way of those whose episodes are gone."""
    for name, version in chosen:
        source = {"skill": name, "version": version, "episode": ""}
        db.execute(delete(provenance).filter_by(**source))
        db.execute(insert(provenance), source)


def erase_orphaned_versions(db: Connection, names: Sequence[str]) -> SkillLosses:
    """What a person wrote stays, though it forgets the episodes."""
    losses, orphaned = SkillLosses(), orphaned_versions(db)
    for name in filter(orphaned.__contains__, names):
        head, entries = head_of(db, name), history(db, name)
        assert head
        numbers = [e.version for e in entries if e.version in orphaned[name] and e.author != PERSON]
        in_use = head.version in numbers
        if in_use and (earlier := _before_the_feedback(entries, head, numbers)):
            move_head(db, head, replace(head, version=earlier))
            in_use = False
        losses.removed += [name] if in_use else []
        was_retired = head.state == "retired" and head.state_set_by == PERSON
        was_judged = any(e.mark == "rejected" or e.author == PERSON for e in entries)
        if in_use and not (was_retired or was_judged or head.held):
            losses.versions += len(entries)
            db.execute(delete(skills).where(skills.c.name == name))
            continue
        if in_use:
            _leave_a_stub(db, head)
        losses.versions += len(numbers)
        db.execute(
            delete(versions).where(versions.c.skill == name, versions.c.version.in_(numbers))
        )
        db.execute(delete(provenance).where(provenance.c.skill == name, _ORPHANED))
    # A vector does not say which text it is of, and all can be computed again.
    of_skills = vectors.c.text_digest.startswith("skill:")
    db.execute(delete(vectors) if losses.versions else delete(vectors).where(~of_skills))
    raise_revision(db)
    return losses


def _before_the_feedback(
    entries: Sequence[HistoryEntry], head: Head, lost: Sequence[int]
) -> int | None:
    """An edit that came from feedback takes only itself away, and not the skill that it edited."""
    if not any((e.version, e.author) == (head.version, FEEDBACK) for e in entries):
        return None
    kept = (e.version for e in entries if not e.mark and e.version not in lost)
    return next((version for version in kept if version < head.version), None)


def _leave_a_stub(db: Connection, head: Head) -> None:
    """Without its row, what a person turned down would be learned anew, and be active at once."""
    files = {"SKILL.md": skill_markdown(head.name, ERASED, ERASED)}
    stub = Skill(head.name, ERASED, "guide", files, head.learner or head.state_set_by)
    version = add_version(db, stub, "learning").version
    set_by = head.state_set_by if head.state == "retired" else stub.author
    retired = replace(head, version=version, state="retired", state_set_by=set_by, held=True)
    move_head(db, head, retired)
