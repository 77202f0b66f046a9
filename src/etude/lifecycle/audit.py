"""The audit: a share of the tasks in which Etude would write go to the model, as the reference."""

import time
from collections.abc import Sequence

from etude.episodes.episode import Call, Scope, Turn
from etude.lifecycle.monitor import watch_audits
from etude.lifecycle.occasions import at_turn, request_start
from etude.lifecycle.uses import is_drawn
from etude.store.audits import Agreement
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.uses import Use
from etude.tools.policy import Policy


def is_audited(
    write: Call,
    turns: Sequence[Turn],
    scope: Scope,
    conversation: str | None,
    policy: Policy,
    share: float,
) -> bool:
    """Return whether a write is left to the model, by a hash that retries and replicas agree on.

    The hash is of the conversation's id. Without one it is of the user's words and the write, since
    many conversations share their words: "Hi", then "Yes".
    """
    earlier = [
        (turn, call)
        for turn in turns[request_start(turns) :]
        for call in turn.calls
        if policy.is_write(call.name)
    ]
    if any(turn.by_etude for turn, _ in earlier):
        return False  # Etude has begun this task, and the model would not be judging all of it.
    occasion = at_turn("proxy", turns, scope, conversation)
    if occasion.has_id:
        return is_drawn(share, occasion.thread, "audit")
    # Once the model has made the write that was drawn, the rest of the task is the model's too.
    writes = [write, *(call for _, call in earlier)]
    return any(is_drawn(share, occasion.thread, occasion.anchor, call.key) for call in writes)


def record_turn(store: Store, key: str, position: int, forgone: Use) -> None:
    """Record a turn that the audit with this key left to the model. It never waits or raises."""
    now = time.time()
    store.note(lambda db: db.audits.add_turn(key, position, forgone, now))


def record_agreement(store: Store, key: str, skill: str, agreement: Agreement) -> None:
    """Record how an audit came out, and suspend the skill if too many disagree."""

    def record(db: Transaction) -> None:
        db.audits.set_agreement(key, agreement)
        if agreement != "same":
            watch_audits(db, skill)

    store.note(record)
