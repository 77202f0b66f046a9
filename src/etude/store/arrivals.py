"""Storing an episode that may be new, may extend a stored one, or may be known already."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

from sqlalchemy import (
    BindParameter,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from etude.episodes.episode import Judge, Scope
from etude.store.columns import batches, insert_each
from etude.store.episode_rows import WHOLE, EpisodeRow, columns_of, findings_of, with_standing
from etude.store.repository import Repository, reads, writes
from etude.store.schema import (
    episode_prefixes,
    episodes,
    feedback,
    forgotten,
    provenance,
    uses,
)

Arrival = Literal["new", "extended", "known", "forgotten", "expired"]
_Outcome = tuple[bool | None, Judge | None]

# These run for each of a log's episodes, so they are built once.
_ASKED: BindParameter[str] = bindparam("marks", expanding=True)
_TOMBSTONES = select(forgotten.c.digest).where(forgotten.c.digest.in_(_ASKED))
_MARKED = select(episode_prefixes).where(episode_prefixes.c.prefix.in_(_ASKED))
_ONE = episodes.c.id == bindparam("episode")
_OUTCOME = select(episodes.c.success, episodes.c.judged_by, episodes.c.stored_at).where(_ONE)
_UPDATE = update(episodes).where(_ONE)
_INSERT = insert(episodes)


class ArrivalRepository(Repository):
    """`lifecycle/outcomes.py` calls it, and does what follows for the skills."""

    @reads
    def any_forgotten(self) -> bool:
        return self._db.execute(select(forgotten).limit(1)).first() is not None

    @writes
    def add(self, new: EpisodeRow, any_forgotten: bool) -> tuple[Arrival, bool]:
        """Store an episode. Return how it arrived, and whether a row now has its id.

        A later turn can show that an earlier one held a password, and a person can add a pattern.
        Neither may make a known episode look new, so it is known by its marks, not its id.
        """
        *earlier, own = new.marks
        itself = {WHOLE + own, WHOLE + new.id}
        asked = list(batches([own, *itself, *(WHOLE + mark for mark in earlier)]))
        if any_forgotten and any(
            self._db.execute(_TOMBSTONES, {"marks": part}).all() for part in asked
        ):
            return "forgotten", False
        found = [row for part in asked for row in self._db.execute(_MARKED, {"marks": part})]
        same = {id for mark, id in found if mark in itself}
        if new.id in same:
            self._meet_again(new)
            return "known", True
        if any(mark == own for mark, _ in found):
            return "known", False
        # What is left is a shorter form of this episode, or this one redacted by other patterns.
        replaced = sorted({id for _, id in found})
        said = [self._db.execute(_OUTCOME, {"episode": id}).one()[:2] for id in replaced]
        said = [(success, by) for success, by in said if by == "person" or same]
        success, judged_by = _most_trusted([(new.success, new.judged_by), *said])
        self._db.execute(
            _INSERT,
            with_standing(new.columns | {"id": new.id, "success": success, "judged_by": judged_by}),
        )
        insert_each(self._db, episode_prefixes, "prefix", [*earlier, *itself], episode=new.id)
        for old in replaced:
            self._replace(old, new.id)
        if same:
            return "known", True
        return "extended" if replaced else "new", True

    @writes
    def rescope(self, id: str, scope: Scope) -> None:
        """Change an episode's scope, and so its id. Its marks stay, so its log is still known."""
        (episode,) = self._owner.episodes.load([id])
        moved, c = episode.model_copy(update={"scope": dict(scope)}), episode_prefixes.c
        if self._db.execute(_OUTCOME, {"episode": moved.id}).first() is None:
            row = self._db.execute(select(episodes).where(_ONE), {"episode": id}).one()._asdict()
            self._db.execute(_INSERT, with_standing(row | {"id": moved.id} | columns_of(moved)))
            old: Sequence[str] = self._db.scalars(select(c.prefix).where(c.episode == id)).all()
            *earlier, own = moved.prefix_ids()
            marks = {*old, *(mark.removeprefix(WHOLE) for mark in old), *earlier, WHOLE + own}
            insert_each(self._db, episode_prefixes, "prefix", sorted(marks), episode=moved.id)
        self._replace(id, moved.id)
        self._owner.rounds.note_news()

    def _meet_again(self, new: EpisodeRow) -> None:
        """Keep the first copy's details and the latest copy's outcome, whichever came first."""
        success, judged_by, stored_at = self._db.execute(_OUTCOME, {"episode": new.id}).one()
        said = [(new.success, new.judged_by), (success, judged_by)]
        later = new.findings
        if new.columns["stored_at"] < stored_at:
            said.reverse()
            later = findings_of(next(self._owner.episodes.load([new.id])))
            row = with_standing(new.columns | {"success": success, "judged_by": judged_by})
            self._db.execute(_UPDATE, row | {"episode": new.id})
        if later:
            self._add_findings(new.id, later)
        if (outcome := _most_trusted(said)) != (success, judged_by):
            self._owner.episodes.set_outcome(new.id, *outcome)

    def _add_findings(self, id: str, findings: dict[str, Any]) -> None:
        """Give a stored episode the tools or the loss that only a later copy of it shows."""
        (stored,) = self._owner.episodes.load([id])
        if news := {name: value for name, value in findings.items() if not getattr(stored, name)}:
            columns = columns_of(stored.model_copy(update=news))
            self._db.execute(_UPDATE, {"episode": id} | {k: columns[k] for k in ("body", "size")})
            self._owner.rounds.note_news()

    def _replace(self, old: str, new: str) -> None:
        c = provenance.c
        citing = select(c.skill, c.version).where(c.episode == bindparam("id"))
        moved = set(self._db.execute(citing, {"id": old})) - set(
            self._db.execute(citing, {"id": new})
        )
        if moved:
            rows = [
                {"skill": skill, "version": version, "episode": new} for skill, version in moved
            ]
            self._db.execute(insert(provenance), rows)
        self._db.execute(delete(provenance).where(c.episode == old))
        for table in (uses, feedback):
            self._db.execute(update(table).where(table.c.episode == old).values(episode=new))
        self._db.execute(delete(episodes).where(episodes.c.id == old))


def _most_trusted(latest_first: Sequence[_Outcome]) -> _Outcome:
    return max(latest_first, key=lambda outcome: (None, *get_args(Judge)).index(outcome[1]))
