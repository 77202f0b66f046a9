"""Recording each use of a skill, and choosing the conversations that go without one.

A use is one version serving one request, however many turns that takes. Recording never waits for
the database and never raises.
"""

import hashlib
import json
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from sqlalchemy import Connection, bindparam, insert, select, update

from etude.episodes.episode import Scope, Turn
from etude.lifecycle.monitor import suspend, watch, watch_episodes
from etude.store.database import Store
from etude.store.schema import added_prompts, episodes, uses, versions

Way = Literal["solve", "run", "next_calls", "advise", "view", "hook", "proxy"]
Ending = Literal["done", "read_ahead", "left", "handed_back", "broke"]
"""It is `left` at a write that Etude may not make, and `broke` at an error that it did not know."""

DAY = 86400
RETRY_SECONDS = 3600
"""In a conversation without an id, the same words after this long are a new request."""

_TESTING = ContextVar("testing", default=False)


@dataclass(frozen=True)
class Occasion:
    """A moment at which skills may be used. Make one with a function below."""

    way: Way
    scope: Scope
    thread: str
    """The same throughout a conversation."""
    anchor: str
    """Stands for the request. Its episode is later known by it."""
    position: int | None = None
    """Rises from turn to turn, so a retried turn is not counted again. None if none is retried."""
    has_id: bool = True
    episode: str | None = None


@dataclass(frozen=True)
class Use:
    """What one version of a skill did in one turn."""

    skill: str
    version: int
    added_tokens: int = 0
    """To the prompt."""
    withheld: bool = False
    holdout: float = 0
    """The chance that it had of being withheld."""
    calls: Sequence[str] = ()
    """The ids of the calls that it made."""
    wrote: bool = False
    ending: Ending | None = None
    odds: float = 1
    """The share of its calls that the agent would have made too."""
    turns: float = 0
    """Made in the model's place. Skills that made one turn together share it."""
    input_tokens: int = 0
    """What those turns would have cost."""
    output_tokens: int = 0
    carried_tokens: int = 0
    """What its results, or its text, added to the model's later turns. Its episode shows that."""


def at_turn(way: Way, turns: Sequence[Turn], scope: Scope, conversation: str | None) -> Occasion:
    """Give the conversation as the client has it, without what Etude adds to a user's message."""
    anchors = list(request_anchors(turns)) or [digest()]
    thread = thread_of(anchors[0] if conversation is None else conversation, scope)
    position = sum(turn.role != "system" for turn in turns)
    return Occasion(way, scope, thread, anchors[-1], position, conversation is not None)


def at_prompt(session: str, prompt: str, scope: Scope) -> Occasion:
    """In a coding session, of which a hook sees only the id and the latest prompt."""
    return Occasion("hook", scope, thread_of(session, scope), prompt_anchor(session, prompt), 0)


def at_view(name: str, scope: Scope) -> Occasion:
    """A tool knows nothing of its caller. The next episode that holds such a call is taken."""
    return Occasion("view", scope, uuid.uuid4().hex, view_anchor(name))


def at_task(way: Way, task: str, scope: Scope, conversation: str | None) -> Occasion:
    """For work that Etude does itself."""
    thread = thread_of(uuid.uuid4().hex if conversation is None else conversation, scope)
    return Occasion(way, scope, thread, next(request_anchors([Turn(role="user", text=task)])))


@contextmanager
def off_the_record() -> Iterator[None]:
    """A test's runs are not uses: none is recorded, none is withheld, and none suspends a skill."""
    token = _TESTING.set(True)
    try:
        yield
    finally:
        _TESTING.reset(token)


def is_on_record() -> bool:
    return not _TESTING.get()


def drawn(store: Store, occasion: Occasion, use: Use) -> Use:
    """The use as given or, in the share of conversations that `holdout` sets, a withheld one.

    It is for the caller to leave out a person's skills, and any that was asked for by name.
    """
    share = store.settings.holdout * is_on_record()
    if share and int(digest(occasion.thread, use.skill)[:12], 16) < share * 16**12:
        return Use(use.skill, use.version, withheld=True, holdout=share)
    return replace(use, holdout=share)


def may_withhold(is_a_persons: bool, scope: Scope) -> bool:
    """What was noticed in one user's conversation is that user's own word."""
    return not is_a_persons and scope.keys().isdisjoint({"user", "conversation"})


def record_uses(store: Store, occasion: Occasion, made: Iterable[Use]) -> None:
    """Call it before the episode is stored."""
    if is_on_record():
        now = time.time()
        store.note(*(partial(_record, occasion, use, now) for use in made))


def record_prompt(store: Store, tokens: int) -> None:
    """Text that went into a prompt, and is no one skill's."""
    if tokens and is_on_record():
        store.note(partial(_add_prompt, int(time.time() // DAY), tokens))


def record_misfit(store: Store, name: str, version: int, reason: str) -> None:
    """Suspend a pipeline whose tools have changed."""
    if is_on_record():
        store.note(lambda db: suspend(db, name, version, reason))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:24]


def thread_of(conversation: str, scope: Scope) -> str:
    return digest(str(conversation), sorted(scope.items()))


def request_anchors(turns: Sequence[Turn]) -> Iterator[str]:
    """Of the user's words alone, since advice changes the system prompt from turn to turn."""
    anchor = ""
    for turn in turns:
        if turn.role == "user":
            yield (anchor := digest(anchor, " ".join(turn.text.split())))


def prompt_anchor(session: str, prompt: str) -> str:
    return digest("prompt", session, " ".join(prompt.split()))


def view_anchor(name: str) -> str:
    return digest("view", name.strip())


_SUMMED = ("turns", "input_tokens", "output_tokens", "added_tokens")
_SAME = (
    select(uses)
    .where(*(uses.c[one] == bindparam(one) for one in ("thread", "anchor", "skill")))
    .order_by(uses.c.id.desc())
    .limit(1)
)
_VERSION = select(versions.c.version).where(
    versions.c.skill == bindparam("skill"), versions.c.version == bindparam("version")
)
_EPISODE = select(episodes.c.id).where(episodes.c.id == bindparam("id"))
_INSERT = insert(uses)
_UPDATE = update(uses).where(uses.c.id == bindparam("row"))


def _record(occasion: Occasion, use: Use, now: float, db: Connection) -> None:
    place = {"thread": occasion.thread, "anchor": occasion.anchor, "skill": use.skill}
    position = occasion.position or 0
    row = vars(use) | {"calls": list(use.calls), "position": position}
    old = None if occasion.position is None else db.execute(_SAME, place).first()
    if old and (occasion.has_id or old.at > now - RETRY_SECONDS):
        if position <= old.position or old.withheld or use.withheld:
            return
        change = {name: getattr(old, name) + row[name] for name in _SUMMED}
        change |= {"calls": [*old.calls, *use.calls], "wrote": old.wrote or use.wrote}
        change["ending"] = use.ending if use.calls else old.ending or use.ending
        db.execute(_UPDATE, change | {"row": old.id, "position": position})
    elif use.ending and not use.calls and occasion.position is not None:
        return  # It only followed calls that others made.
    elif db.scalar(_VERSION, row):  # It may have been erased since.
        episode = occasion.episode and db.scalar(_EPISODE, {"id": occasion.episode})
        about = {"way": occasion.way, "scope": dict(occasion.scope), "episode": episode}
        db.execute(
            _INSERT, row | place | about | {"at": now, "first_call": next(iter(use.calls), None)}
        )
    if use.ending == "broke":
        watch(db, use.skill)
    elif occasion.episode:
        watch_episodes(db, [occasion.episode])


def _add_prompt(day: int, tokens: int, db: Connection) -> None:
    more = update(added_prompts).filter_by(day=day).values(tokens=added_prompts.c.tokens + tokens)
    if not db.execute(more).rowcount:
        db.execute(insert(added_prompts).values(day=day, tokens=tokens))
