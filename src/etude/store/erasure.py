"""Removing episodes, and all that was made of them, from the database."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pydantic import JsonValue
from sqlalchemy import (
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

from etude.episodes.episode import Scope
from etude.skills.skill import PERSON, Skill
from etude.store.columns import batches
from etude.store.episode_rows import WHOLE
from etude.store.repository import Repository, reads, writes
from etude.store.schema import (
    counters,
    episode_prefixes,
    episodes,
    feedback,
    forgotten,
    journal,
    provenance,
    uses,
    vectors,
    versions,
)
from etude.store.skills import of_version

_UNFINISHED = counters.c.name == "erasing"
_NOT_BLANK = cast(journal.c.call, Text) != "null"
_ORPHANED = ~exists().where(episodes.c.id == provenance.c.episode)


class ErasureRepository(Repository):
    """Finding and deleting what is to be forgotten."""

    @reads
    def expired_episodes(self, cutoff: float) -> list[str]:
        c = episodes.c
        return list(
            self._db.scalars(select(c.id).where((c.stored_at < cutoff) | (c.started_at < cutoff)))
        )

    @reads
    def expired_runs(self, cutoff: float) -> list[str]:
        """Return the keys under which the journal holds a call that is too old."""
        query = select(journal.c.key).where(journal.c.stored_at < cutoff, _NOT_BLANK)
        return list(self._db.scalars(query.distinct()))

    @reads
    def expired_uses(self, cutoff: float) -> set[int]:
        return set(self._db.scalars(select(uses.c.id).where(uses.c.at < cutoff)))

    @reads
    def expired_feedback(self, cutoff: float) -> set[int]:
        return set(self._db.scalars(select(feedback.c.id).where(feedback.c.at < cutoff)))

    @reads
    def journal_entries(self) -> Iterator[tuple[str, Scope, JsonValue]]:
        query = select(journal.c.key, journal.c.scope, journal.c.call).where(_NOT_BLANK)
        return ((key, scope, call) for key, scope, call in self._db.execute(query))

    @reads
    def labelled_uses(self) -> Iterator[tuple[int, Scope]]:
        query = select(uses.c.id, uses.c.scope).where(cast(uses.c.scope, Text) != "{}")
        return ((id, scope) for id, scope in self._db.execute(query))

    @reads
    def feedback_notes(self) -> Iterator[tuple[int, Scope, str]]:
        query = select(feedback.c.id, feedback.c.scope, feedback.c.note)
        return ((id, scope, note) for id, scope, note in self._db.execute(query))

    @writes
    def erase_episodes(self, ids: Sequence[str], *, bar_sequels: bool) -> None:
        """Delete episodes, but for digests by which they and their shorter forms are refused.

        With `bar_sequels`, so is any longer episode that holds one of them.
        """
        c = episode_prefixes.c
        for part in batches(ids):
            marks = set(self._db.scalars(select(c.prefix).where(c.episode.in_(part))))
            digests = sorted(marks if bar_sequels else {mark.removeprefix(WHOLE) for mark in marks})
            for some in batches(digests):
                self._db.execute(delete(forgotten).where(forgotten.c.digest.in_(some)))
                self._db.execute(insert(forgotten), [{"digest": digest} for digest in some])
            self._db.execute(delete(episodes).where(episodes.c.id.in_(part)))
        self._owner.model_calls.erase_orphaned_replies()
        if ids:
            self._owner.rounds.erase_derived()

    @writes
    def erase_uses(self, ids: Iterable[int]) -> None:
        self._erase_rows(uses, ids)

    @writes
    def erase_feedback(self, ids: Iterable[int]) -> None:
        self._erase_rows(feedback, ids)

    @writes
    def erase_versions(self, name: str, numbers: Sequence[int]) -> None:
        """Delete these versions, and the other versions' links to episodes that are gone."""
        self._db.execute(
            delete(versions).where(versions.c.skill == name, versions.c.version.in_(numbers))
        )
        self._db.execute(delete(provenance).where(provenance.c.skill == name, _ORPHANED))

    @writes
    def erase_vectors(self, *, of_skills_too: bool) -> None:
        """Empty the cache, since no vector says what its text was. All can be made again."""
        of_skills = vectors.c.text_digest.startswith("skill:")
        self._db.execute(delete(vectors) if of_skills_too else delete(vectors).where(~of_skills))

    @writes
    def blank_runs(self, keys: Sequence[str]) -> int:
        """Blank the journal's calls. The rows stay, or a run with that key would write again."""
        blank = update(journal).values(call=None, scope={}, task="").where(_NOT_BLANK)
        return sum(
            self._db.execute(blank.where(journal.c.key.in_(part))).rowcount
            for part in batches(keys)
        )

    @writes
    def set_unfinished(self, unfinished: bool) -> None:
        """Mark an erasure as under way, so that the next opening takes up one that is cut short."""
        self._db.execute(delete(counters).where(_UNFINISHED))
        if unfinished:
            self._db.execute(insert(counters).values(name="erasing", value=1))

    @reads
    def is_unfinished(self) -> bool:
        return self._db.scalar(select(counters.c.value).where(_UNFINISHED)) is not None

    @reads
    def orphaned_versions(self) -> dict[str, list[int]]:
        """Return the versions that came from an episode that is gone, by skill."""
        found = defaultdict(list)
        query = select(provenance.c.skill, provenance.c.version).where(_ORPHANED).distinct()
        for name, version in self._db.execute(query.order_by(provenance.c.skill)):
            found[name].append(version)
        return found

    @reads
    def sourceless_versions(self) -> Iterator[Skill]:
        """Yield the versions that an agent or a teammate wrote, from no episode here."""
        c = versions.c
        query = select(c.skill, c.version).where(c.author != PERSON)
        rows = self._db.execute(query.where(~exists().where(of_version(provenance)))).all()
        return (self._owner.skills.find_version(name, version) for name, version in rows)

    @writes
    def orphan(self, chosen: Iterable[tuple[str, int]]) -> None:
        """Let these versions go the way of those whose episodes are gone."""
        for name, version in chosen:
            source = {"skill": name, "version": version, "episode": ""}
            self._db.execute(delete(provenance).filter_by(**source))
            self._db.execute(insert(provenance), source)

    def _erase_rows(self, table: Table, ids: Iterable[int]) -> None:
        if rows := [{"row": id} for id in ids]:
            self._db.execute(delete(table).where(table.c.id == bindparam("row")), rows)
