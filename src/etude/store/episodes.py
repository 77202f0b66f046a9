"""Episodes in the database, identified by content.

An episode's id is that of its redacted form. It is recognised, though, by its *marks*: the ids that
it had at each moment before redaction. A later turn can show that an earlier one held a password,
and a person can add a pattern, and neither may make a known episode look new.
"""

import json
import os
import pickle
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO, Literal, NamedTuple, get_args

import zstandard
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

from etude.episodes.episode import Episode, Judge, Scope, applies
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.store.columns import batches, insert_each
from etude.store.database import Store
from etude.store.schema import (
    episode_prefixes,
    episodes,
    feedback,
    forgotten,
    keys,
    provenance,
    uses,
)
from etude.store.tying import Traces, any_use, tie, traces_of
from etude.store.uses import digest
from etude.store.watching import watch_episodes

Arrival = Literal["new", "extended", "known", "forgotten", "expired"]

SPOOL_IN_MEMORY = 8_000_000
WHOLE = "="
"""Starts the mark of a whole episode. Any episode that passes through that moment extends it."""


@dataclass(frozen=True)
class Summary:
    """Enough of a stored episode to choose whether to load it."""

    id: str
    scope: Scope
    success: bool | None
    tools: str
    size: int
    task: str
    """Its first words."""
    judged_by: str | None
    moment: float
    """When it started or, where its log does not say, when it was stored."""
    by_etude: bool
    """Whether it has calls, and Etude made every one."""


def redactor_of(store: Store) -> Redactor:
    """Each library has a key of its own, made when it is first needed."""
    query = select(keys.c.value).where(keys.c.name == "redaction")
    with store.reading() as db:
        key = db.scalar(query)
    if key is None:
        with store.writing() as db:
            if (key := db.scalar(query)) is None:
                key = os.urandom(32)
                db.execute(insert(keys).values(name="redaction", value=key))
    return Redactor(key, store.settings.redact)


def retention_cutoff(store: Store) -> float | None:
    """What is older has expired. It moves by the hour, since each step may mean learning again."""
    days = store.settings.retention_days
    return None if days is None else time.time() // 3600 * 3600 - days * 86400


def add_episodes(store: Store, incoming: Iterable[Episode]) -> Counter[Arrival]:
    """Redact and store all of the episodes or, after an error, none.

    Reading is the slow part, so it is done first, into a nameless file, and holds no lock.
    """
    arrivals: Counter[Arrival] = Counter()
    redactor, cutoff, count = redactor_of(store), retention_cutoff(store), 0
    store.write_notes()
    with store.reading() as db:
        is_traced = any_use(db)
    beside = None if store.url else str(store.folder)
    with SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=beside) as spool:
        for episode in incoming:
            if cutoff and episode.started_at and _seconds(episode.started_at) < cutoff:
                arrivals["expired"] += 1
            else:
                pickle.dump(_prepared(episode, redactor, is_traced), spool)
                count += 1
        if count:
            arrivals += store.alongside(partial(_add_all, spool, count))
    return arrivals


def summaries(
    db: Connection, *wanted: ColumnElement[bool], start: int = 0, count: int | None = None
) -> list[Summary]:
    """Of the stored episodes, newest first."""
    c = episodes.c
    moment = func.coalesce(c.started_at, c.stored_at)
    columns = c.id, c.scope, c.success, c.tools, c.size, func.substr(c.task, 1, 200), c.judged_by
    query = select(*columns, moment, c.by_etude).where(*wanted).order_by(moment.desc(), c.id)
    return [Summary(*row) for row in db.execute(query.offset(start).limit(count))]


def ids_with_task(db: Connection, words: str) -> set[str]:
    query = select(episodes.c.id).where(episodes.c.task.icontains(words, autoescape=True))
    return set(db.scalars(query))


def load_episodes(db: Connection, ids: Sequence[str]) -> Iterator[Episode]:
    """In the order asked for. An id that is no longer stored is passed over."""
    c = episodes.c
    query = select(c.body, c.success, c.judged_by).where(c.id == bindparam("id"))
    for id in ids:
        for body, success, judged_by in db.execute(query, {"id": id}).all():
            values = json.loads(zstandard.decompress(body))
            yield Episode.model_validate(values | {"success": success, "judged_by": judged_by})


def find_episode(db: Connection, start: str) -> str:
    """The id of the one episode whose id starts so."""
    if len(start) < 4:
        raise EtudeError(f"{start!r} is too short for an episode's id. Give 4 characters or more.")
    query = select(episodes.c.id).where(episodes.c.id.startswith(start.lower(), autoescape=True))
    found: Sequence[str] = db.scalars(query.limit(2)).all()
    if not found:
        raise EtudeError(f"There is no episode {start!r}. `etude episodes` lists them.")
    if len(found) > 1:
        raise EtudeError(f"More than one episode's id starts with {start!r}. Give more of it.")
    return found[0]


def stored_id(db: Connection, episode: Episode) -> str | None:
    """The id under which an episode is stored: redacted, and perhaps since extended."""
    return episode_at(db, episode.id)


def episode_at(db: Connection, mark: str) -> str | None:
    """The episode that ends at that moment, or else one that has passed through it."""
    c = episode_prefixes.c
    first = select(c.episode).order_by(c.episode).limit(1)
    queries = (first.where(c.prefix == one) for one in (WHOLE + mark, mark))
    return next((id for query in queries if (id := db.scalar(query))), None)


def newest_in(db: Connection, conversation: str, labels: Scope) -> str | None:
    """The id of a conversation's latest episode, among those whose scope has these labels."""
    c = episodes.c
    query = select(c.id, c.scope).where(c.conversation == digest(conversation))
    rows = db.execute(query.order_by(c.stored_at.desc())).all()
    return next((id for id, scope in rows if applies(labels, scope)), None)


def set_outcome(db: Connection, id: str, success: bool | None) -> None:
    """A person's word, which no log overrides."""
    db.execute(_SET_OUTCOME, {"episode": id, "success": success, "judged_by": "person"})
    watch_episodes(db, [id])


def set_models_outcome(db: Connection, id: str, success: bool) -> None:
    """A model's word, which counts only where there is no other."""
    unjudged = _SET_OUTCOME.where(episodes.c.judged_by.is_(None))
    db.execute(unjudged, {"episode": id, "success": success, "judged_by": "model"})
    watch_episodes(db, [id])


def rescope(db: Connection, id: str, scope: Scope) -> None:
    """The id changes with the scope. The marks stay, so that its log is still known."""
    (episode,) = load_episodes(db, [id])
    moved, c = episode.model_copy(update={"scope": dict(scope)}), episode_prefixes.c
    if db.execute(_OUTCOME, {"episode": moved.id}).first() is None:
        row = db.execute(select(episodes).where(_ONE), {"episode": id}).one()._asdict()
        db.execute(_INSERT, row | {"id": moved.id} | _columns(moved))
        old: Sequence[str] = db.scalars(select(c.prefix).where(c.episode == id)).all()
        *earlier, own = moved.prefix_ids()
        marks = {*old, *(mark.removeprefix(WHOLE) for mark in old), *earlier, WHOLE + own}
        insert_each(db, episode_prefixes, "prefix", sorted(marks), episode=moved.id)
    _replace(db, id, moved.id)


class _Prepared(NamedTuple):
    id: str
    marks: list[str]
    success: bool | None
    judged_by: str | None
    columns: dict[str, object]
    traces: Traces | None
    """None in a library where no skill was ever used."""


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _prepared(raw: Episode, redactor: Redactor, is_traced: bool) -> _Prepared:
    marks = raw.prefix_ids()
    episode = redactor.episode(raw)
    judged_by = raw.judged_by or (None if raw.success is None else "log")
    id = marks[-1] if episode is raw else episode.id
    traces = traces_of(raw) if is_traced else None
    columns = _columns(episode) | {"conversation": raw.conversation and digest(raw.conversation)}
    return _Prepared(id, marks, raw.success, judged_by, columns, traces)


def _columns(episode: Episode) -> dict[str, object]:
    # The standard library's JSON reads back whatever it wrote: NaN, half an emoji, any nesting.
    values = episode.model_dump(exclude_defaults=True, exclude={"success", "judged_by"})
    body = json.dumps(values, default=datetime.isoformat).encode()
    return {
        "started_at": episode.started_at and _seconds(episode.started_at),
        "task": episode.task,
        "scope": episode.scope,
        "tools": json.dumps(sorted({call.name for call in episode.calls})),
        "by_etude": {turn.by_etude for turn in episode.turns if turn.calls} == {True},
        "size": len(body),
        "body": zstandard.compress(body),
    }


# These run for each of a log's episodes, so they are built once.
_ASKED: BindParameter[str] = bindparam("marks", expanding=True)
_TOMBSTONES = select(forgotten.c.digest).where(forgotten.c.digest.in_(_ASKED))
_MARKED = select(episode_prefixes).where(episode_prefixes.c.prefix.in_(_ASKED))
_ONE = episodes.c.id == bindparam("episode")
_OUTCOME = select(episodes.c.success, episodes.c.judged_by).where(_ONE)
_SET_OUTCOME = update(episodes).where(_ONE)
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
        if new.judged_by:
            db.execute(_SET_OUTCOME, {"episode": new.id} | _outcome(db, new, [new.id]))
        if new.traces:
            tie(db, new.id, new.traces, is_news=False)
        return "known"
    if any(mark == own for mark, _ in found):
        return "known"
    # What is left is a shorter form of this episode, or this one redacted by other patterns.
    replaced = sorted({id for _, id in found})
    outcome = _outcome(db, new, replaced, log_holds=bool(same))
    db.execute(_INSERT, {"id": new.id, "stored_at": time.time()} | new.columns | outcome)
    insert_each(db, episode_prefixes, "prefix", [*earlier, *itself], episode=new.id)
    for old in replaced:
        _replace(db, old, new.id)
    if new.traces:
        tie(db, new.id, new.traces, is_news=not same)
    return "known" if same else "extended" if replaced else "new"


def _outcome(
    db: Connection, new: _Prepared, stored: Sequence[str], log_holds: bool = True
) -> dict[str, object]:
    """The most trusted word, and then the latest."""
    said = [(new.success, new.judged_by)]
    for id in stored:
        success, judged_by = db.execute(_OUTCOME, {"episode": id}).one()
        if judged_by == "person" or log_holds:
            said.append((success, judged_by))
    success, judged_by = max(said, key=lambda one: (None, *get_args(Judge)).index(one[1]))
    return {"success": success, "judged_by": judged_by}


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
