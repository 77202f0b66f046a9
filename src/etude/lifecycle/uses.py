"""Recording each use of a skill, and choosing the conversations that go without one.

Recording never waits for the database and never raises.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial

from etude.episodes.episode import Scope
from etude.lifecycle.monitor import suspend, watch, watch_episodes
from etude.serialisation import digest
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.uses import DAY, Occasion, Use

_TESTING = ContextVar("testing", default=False)


@contextmanager
def off_the_record() -> Iterator[None]:
    """Mark runs as tests, not uses: none is recorded or withheld, and none suspends a skill."""
    token = _TESTING.set(True)
    try:
        yield
    finally:
        _TESTING.reset(token)


def is_on_record() -> bool:
    return not _TESTING.get()


def is_drawn(share: float, *identity: str) -> bool:
    """Return True for this share of all identities, and always for the same ones."""
    return int(digest(*identity)[:12], 16) < share * 16**12


def drawn(store: Store, occasion: Occasion, use: Use) -> Use:
    """Return the use or, in the share of conversations that `holdout` sets, a withheld one.

    It is for the caller to leave out a person's skills, and any that was asked for by name.
    """
    share = store.settings.holdout if is_on_record() else 0.0
    if is_drawn(share, occasion.thread, use.skill):
        return Use(use.skill, use.version, withheld=True, holdout=share)
    return replace(use, holdout=share)


def may_withhold(is_a_persons: bool, scope: Scope) -> bool:
    """Return whether the holdout may leave a skill out.

    What was noticed in one user's conversation is that user's own word.
    """
    return not is_a_persons and scope.keys().isdisjoint({"user", "conversation"})


def record_uses(store: Store, occasion: Occasion, made: Iterable[Use]) -> None:
    """Record uses, and watch the skills for failure. Call it before the episode is stored."""
    if is_on_record():
        now = time.time()
        store.note(*(partial(_record, occasion, use, now) for use in made))


def record_prompt(store: Store, tokens: int) -> None:
    """Record text that went into a prompt, and is no one skill's."""
    if tokens and is_on_record():
        day = int(time.time() // DAY)
        store.note(lambda db: db.uses.add_prompt(day, tokens))


def record_misfit(store: Store, name: str, version: int, reason: str) -> None:
    """Suspend a pipeline whose tools have changed."""
    if is_on_record():
        store.note(lambda db: suspend(db, name, version, reason))


def _record(occasion: Occasion, use: Use, now: float, db: Transaction) -> None:
    if not db.uses.add(occasion, use, now):
        return
    if use.ending == "broke":
        watch(db, use.skill)
    elif occasion.episode:
        watch_episodes(db, [occasion.episode])
