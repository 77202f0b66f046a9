"""Writing episodes: their arrival, and changes to their outcome or scope.

A later turn can show that an earlier one held a password, and a person can add a pattern. Neither
may make a known episode look new, so an arrival is recognised by its marks and not by its id.
"""

import json
import pickle
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal, NamedTuple, get_args

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from etude.episodes.episode import Episode, Judge, Scope, scope_key
from etude.episodes.redaction import Redactor
from etude.lifecycle.attribution import Traces, any_use, tie, traces_of
from etude.lifecycle.monitor import watch_episodes
from etude.serialisation import compressed
from etude.store.columns import batches, insert_each
from etude.store.database import Store
from etude.store.episodes import WHOLE, load_episodes, retention_cutoff
from etude.store.redactor import redactor_of
from etude.store.rounds import note_news
from etude.store.schema import episode_prefixes, episodes, feedback, forgotten, provenance, uses
from etude.store.uses import digest

Arrival = Literal["new", "extended", "known", "forgotten", "expired"]
_Word = tuple[bool | None, Judge | None]

SPOOL_IN_MEMORY = 8_000_000
DIGESTS = 32  # characters of `alike`, before the standing


def add_episodes(store: Store, incoming: Iterable[Episode]) -> Counter[Arrival]:
    """Redact and store all of the episodes or, after an error, none."""
    return add_timed(store, ((episode, time.time()) for episode in incoming))


def add_timed(store: Store, incoming: Iterable[tuple[Episode, float]]) -> Counter[Arrival]:
    """Each as if it were stored at its time, though some of a later time may be there already.

    Reading is the slow part, so it is done first, into a nameless file, and holds no lock.
    """
    arrivals: Counter[Arrival] = Counter()
    redactor, cutoff, count = redactor_of(store), retention_cutoff(store), 0
    store.write_notes()
    with store.reading() as db:
        is_traced = any_use(db)
    beside = None if store.url else str(store.folder)
    with SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=beside) as spool:
        for episode, at in incoming:
            if cutoff and episode.started_at and _seconds(episode.started_at) < cutoff:
                arrivals["expired"] += 1
            else:
                pickle.dump(_prepared(episode, at, redactor, is_traced), spool)
                count += 1
        if count:
            arrivals += store.alongside(partial(_add_all, spool, count))
    return arrivals


def set_outcome(db: Connection, id: str, success: bool | None) -> None:
    """A person's word, which no log overrides."""
    _set_outcome(db, id, success, "person")
    watch_episodes(db, [id])


def set_models_outcome(db: Connection, id: str, success: bool) -> None:
    """A model's word, which counts only where there is no other."""
    _set_outcome(db, id, success, "model", episodes.c.judged_by.is_(None))
    watch_episodes(db, [id])


def rescope(db: Connection, id: str, scope: Scope) -> None:
    """The id changes with the scope. The marks stay, so that its log is still known."""
    (episode,) = load_episodes(db, [id])
    moved, c = episode.model_copy(update={"scope": dict(scope)}), episode_prefixes.c
    if db.execute(_OUTCOME, {"episode": moved.id}).first() is None:
        row = db.execute(select(episodes).where(_ONE), {"episode": id}).one()._asdict()
        db.execute(_INSERT, _judged(row | {"id": moved.id} | _columns(moved)))
        old: Sequence[str] = db.scalars(select(c.prefix).where(c.episode == id)).all()
        *earlier, own = moved.prefix_ids()
        marks = {*old, *(mark.removeprefix(WHOLE) for mark in old), *earlier, WHOLE + own}
        insert_each(db, episode_prefixes, "prefix", sorted(marks), episode=moved.id)
    _replace(db, id, moved.id)
    note_news(db)


class _Prepared(NamedTuple):
    id: str
    marks: list[str]
    success: bool | None
    judged_by: Judge | None
    columns: dict[str, Any]
    traces: Traces | None
    """None in a library where no skill was ever used."""


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _prepared(raw: Episode, at: float, redactor: Redactor, is_traced: bool) -> _Prepared:
    marks = raw.prefix_ids()
    episode = redactor.episode(raw)
    judged_by = raw.judged_by or (None if raw.success is None else "log")
    id = marks[-1] if episode is raw else episode.id
    traces = traces_of(raw) if is_traced else None
    columns = _columns(episode) | {"conversation": raw.conversation and digest(raw.conversation)}
    columns |= {"stored_at": at, "moment": at if raw.started_at is None else columns["started_at"]}
    return _Prepared(id, marks, raw.success, judged_by, columns, traces)


def _columns(episode: Episode) -> dict[str, Any]:
    # The standard library's JSON reads back whatever it wrote: NaN, half an emoji, any nesting.
    values = episode.model_dump(exclude_defaults=True, exclude={"success", "judged_by"})
    body = json.dumps(values, default=datetime.isoformat).encode()
    tools = json.dumps(sorted({call.name for call in episode.calls}))
    by_etude = {turn.by_etude for turn in episode.turns if turn.calls} == {True}
    return {
        "started_at": episode.started_at and _seconds(episode.started_at),
        "task": episode.task,
        "scope": episode.scope,
        "tools": tools,
        "by_etude": by_etude,
        "alike": digest(scope_key(episode.scope))[:16] + digest(f"{tools} {by_etude}")[:16],
        "size": len(body),
        "body": compressed(body),
    }


def _standing(success: bool | None, judged_by: Judge | None) -> str:
    return {True: "s", False: "f", None: "u"}[success] + "m" * (judged_by == "model")


def _judged(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"alike": row["alike"] + _standing(row["success"], row["judged_by"])}


def _set_outcome(
    db: Connection, id: str, success: bool | None, by: Judge | None, *only: ColumnElement[bool]
) -> None:
    alike = func.substr(episodes.c.alike, 1, DIGESTS).concat(_standing(success, by))
    change = _UPDATE.where(*only).values(success=success, judged_by=by, alike=alike)
    if db.execute(change, {"episode": id}).rowcount:
        note_news(db)


# These run for each of a log's episodes, so they are built once.
_ASKED: BindParameter[str] = bindparam("marks", expanding=True)
_TOMBSTONES = select(forgotten.c.digest).where(forgotten.c.digest.in_(_ASKED))
_MARKED = select(episode_prefixes).where(episode_prefixes.c.prefix.in_(_ASKED))
_ONE = episodes.c.id == bindparam("episode")
_OUTCOME = select(episodes.c.success, episodes.c.judged_by, episodes.c.stored_at).where(_ONE)
_UPDATE = update(episodes).where(_ONE)
_INSERT = insert(episodes)


def _add_all(spool: IO[bytes], count: int, db: Connection) -> Counter[Arrival]:
    spool.seek(0)
    any_forgotten = db.execute(select(forgotten).limit(1)).first() is not None
    arrivals, ids = Counter[Arrival](), []
    for _ in range(count):
        new: _Prepared = pickle.load(spool)
        arrivals[_add(db, new, any_forgotten)] += 1
        ids += [new.id] if new.traces else []
    watch_episodes(db, ids)
    if arrivals["new"] or arrivals["extended"]:
        note_news(db)
    return arrivals


def _add(db: Connection, new: _Prepared, any_forgotten: bool) -> Arrival:
    *earlier, own = new.marks
    itself = {WHOLE + own, WHOLE + new.id}
    asked = list(batches([own, *itself, *(WHOLE + mark for mark in earlier)]))
    if any_forgotten and any(db.execute(_TOMBSTONES, {"marks": part}).all() for part in asked):
        return "forgotten"
    found = [row for part in asked for row in db.execute(_MARKED, {"marks": part})]
    same = {id for mark, id in found if mark in itself}
    if new.id in same:
        _meet_again(db, new)
        if new.traces:
            tie(db, new.id, new.traces, is_news=False)
        return "known"
    if any(mark == own for mark, _ in found):
        return "known"
    # What is left is a shorter form of this episode, or this one redacted by other patterns.
    replaced = sorted({id for _, id in found})
    said = [db.execute(_OUTCOME, {"episode": id}).one()[:2] for id in replaced]
    said = [(success, by) for success, by in said if by == "person" or same]
    success, judged_by = _most_trusted([(new.success, new.judged_by), *said])
    db.execute(
        _INSERT, _judged(new.columns | {"id": new.id, "success": success, "judged_by": judged_by})
    )
    insert_each(db, episode_prefixes, "prefix", [*earlier, *itself], episode=new.id)
    for old in replaced:
        _replace(db, old, new.id)
    if new.traces:
        tie(db, new.id, new.traces, is_news=not same)
    return "known" if same else "extended" if replaced else "new"


def _meet_again(db: Connection, new: _Prepared) -> None:
    """The first copy's details stand, and the latest copy's outcome, whichever came here first."""
    success, judged_by, stored_at = db.execute(_OUTCOME, {"episode": new.id}).one()
    said = [(new.success, new.judged_by), (success, judged_by)]
    if new.columns["stored_at"] < stored_at:
        said.reverse()
        row = _judged(new.columns | {"success": success, "judged_by": judged_by})
        db.execute(_UPDATE, row | {"episode": new.id})
    if (outcome := _most_trusted(said)) != (success, judged_by):
        _set_outcome(db, new.id, *outcome)


def _most_trusted(latest_first: Sequence[_Word]) -> _Word:
    return max(latest_first, key=lambda one: (None, *get_args(Judge)).index(one[1]))


def _replace(db: Connection, old: str, new: str) -> None:
    c = provenance.c
    citing = select(c.skill, c.version).where(c.episode == bindparam("id"))
    moved = set(db.execute(citing, {"id": old})) - set(db.execute(citing, {"id": new}))
    if moved:
        rows = [{"skill": skill, "version": version, "episode": new} for skill, version in moved]
        db.execute(insert(provenance), rows)
    db.execute(delete(provenance).where(c.episode == old))
    for table in (uses, feedback):
        db.execute(update(table).where(table.c.episode == old).values(episode=new))
    db.execute(delete(episodes).where(episodes.c.id == old))
