"""Storing episodes and their outcomes, with what follows for the skills that they used.

Attribution and monitoring run in the same transaction, so that no outcome can miss them.
"""

import pickle
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from etude.episodes.episode import Episode
from etude.lifecycle.attribution import attribute_uses, traces_of
from etude.lifecycle.monitor import watch_episodes
from etude.lifecycle.projects import ProjectFolders
from etude.store.arrivals import Arrival
from etude.store.database import Store
from etude.store.episode_rows import EpisodeRow, epoch_seconds
from etude.store.transaction import Transaction
from etude.store.uses import DAY

SPOOL_IN_MEMORY = 8_000_000


def add_episodes(store: Store, incoming: Iterable[Episode]) -> Counter[Arrival]:
    """Redact and store all of the episodes or, after an error, none."""
    return add_timed(store, ((episode, time.time()) for episode in incoming))


def add_timed(store: Store, incoming: Iterable[tuple[Episode, float]]) -> Counter[Arrival]:
    """Store each episode as if at its time, though later ones may be there already.

    Reading is the slow part, so it is done first, into a nameless file, and holds no lock.
    """
    arrivals: Counter[Arrival] = Counter()
    redactor, cutoff, count = store.redactor(), retention_cutoff(store), 0
    store.write_notes()
    is_traced = store.uses.any_recorded()
    projects = ProjectFolders(store)
    beside = None if store.url else str(store.folder)
    with SpooledTemporaryFile(SPOOL_IN_MEMORY, dir=beside) as spool:
        for given, at in incoming:
            episode = projects.placed(given)
            if cutoff and episode.started_at and epoch_seconds(episode.started_at) < cutoff:
                arrivals["expired"] += 1
            else:
                traces = traces_of(episode) if is_traced else None
                pickle.dump((EpisodeRow.of(episode, at, redactor), traces), spool)
                count += 1
        if count:
            arrivals += store.alongside(partial(_add_all, spool, count))
    return arrivals


def set_outcome(db: Transaction, id: str, success: bool | None) -> None:
    """Record a person's verdict, which no log overrides."""
    db.episodes.set_outcome(id, success, "person")
    watch_episodes(db, [id])


def set_models_outcome(db: Transaction, id: str, success: bool) -> None:
    """Record a model's verdict, which counts only where there is no other."""
    db.episodes.set_outcome(id, success, "model", if_unjudged=True)
    watch_episodes(db, [id])


def _add_all(spool: IO[bytes], count: int, db: Transaction) -> Counter[Arrival]:
    spool.seek(0)
    any_forgotten = db.arrivals.any_forgotten()
    arrivals, traced = Counter[Arrival](), []
    for _ in range(count):
        row, traces = pickle.load(spool)
        arrival, has_own_row = db.arrivals.add(row, any_forgotten)
        arrivals[arrival] += 1
        if traces:  # There are none in a library where no skill was ever used.
            traced.append(row.id)
            if has_own_row:
                attribute_uses(db, row.id, traces, is_news=arrival != "known")
    watch_episodes(db, traced)
    if arrivals["new"] or arrivals["extended"]:
        db.rounds.note_news()
    return arrivals


def retention_cutoff(store: Store) -> float | None:
    """Return the time before which all has expired.

    It moves by the hour, since each step may mean learning again.
    """
    days = store.settings.retention_days
    return None if days is None else time.time() // 3600 * 3600 - days * DAY
