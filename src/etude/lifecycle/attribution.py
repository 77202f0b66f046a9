"""Finding the uses that an episode holds, so that its outcome becomes theirs.

A use that made calls is known by their ids. Any other is known by the request that it served.
"""

from dataclasses import dataclass
from datetime import UTC
from functools import partial
from typing import Any

from sqlalchemy import BindParameter, Connection, Row, bindparam, select, update

from etude.episodes.episode import OWN_CALL_PREFIX, Call, Episode, Scope, Turn
from etude.store.columns import batches
from etude.store.schema import episodes, uses
from etude.store.uses import prompt_anchor, request_anchors, thread_of, view_anchor

CHARACTERS_PER_TOKEN = 4
MAX_EPISODE = 86400  # seconds: a later use of the same words belongs to another episode
MAX_ALIKE = 500  # uses that wait for an episode with the same request

_ASKED: BindParameter[str] = bindparam("asked", expanding=True)
_IS_WAITING = uses.c.episode.is_(None), uses.c.first_call.is_(None)
_AWAITED = select(uses.c.anchor).where(*_IS_WAITING, uses.c.anchor.in_(_ASKED)).distinct()
_WAITING = (
    select(uses)
    .where(*_IS_WAITING, uses.c.anchor == bindparam("anchor"))
    .order_by(uses.c.id.desc())
    .limit(MAX_ALIKE)
)
# An agent that goes on from `solve` with a prompt of its own makes a second episode of its calls.
_MAKERS = (
    select(uses)
    .select_from(uses.outerjoin(episodes))
    .where(uses.c.first_call.in_(_ASKED), episodes.c.success.is_(None))
    .order_by(uses.c.id.desc())
)
_PROPOSED = select(uses.c.id, uses.c.anchor).where(
    uses.c.thread.in_(_ASKED), uses.c.first_call.is_not(None), uses.c.episode.is_(None)
)
_TIED = select(uses).where(uses.c.episode == bindparam("episode")).order_by(uses.c.id)
_UPDATE = update(uses).where(uses.c.id == bindparam("row"))


@dataclass(frozen=True)
class Traces:
    """What an episode shows of its uses. They are taken before redaction changes its words."""

    anchors: dict[str, int]
    """Each with the number of turns that the model made after it."""
    calls: dict[str, tuple[int, bool]]
    """For each of Etude's calls, the tokens that it added to later prompts, and if it failed."""
    scope: Scope
    threads: list[str]
    """What its conversation may be known by: its id, if it has one, and then its first words."""
    has_id: bool
    latest: float

    @property
    def thread(self) -> str | None:
        return self.threads[0] if self.has_id else None


def any_use(db: Connection) -> bool:
    return db.execute(select(uses.c.id).limit(1)).first() is not None


def traces_of(episode: Episode) -> Traces:
    session, of_requests = episode.conversation, request_anchors(episode.turns)
    later = sum(map(_is_the_models, episode.turns))
    anchors, calls = {}, {}
    for turn in episode.turns:
        later -= _is_the_models(turn)
        if turn.role == "user":
            anchors[next(of_requests)] = later
            anchors |= {prompt_anchor(session, turn.text): later} if session else {}
        for call in turn.calls:
            if call.id.startswith(OWN_CALL_PREFIX):
                calls[call.id] = tokens_of(call) * later, call.failed
            # A client puts its own prefix before the name of a server's tool.
            elif call.name.endswith("skill_view"):
                anchors.setdefault(view_anchor(str(call.arguments.get("name"))), later)
    start = episode.started_at
    latest = start.replace(tzinfo=start.tzinfo or UTC).timestamp() if start else float("inf")
    threads = [thread_of(one, episode.scope) for one in (session, next(iter(anchors), "")) if one]
    return Traces(anchors, calls, episode.scope, threads, bool(session), latest + MAX_EPISODE)


def tie(db: Connection, episode: str, traces: Traces, is_news: bool) -> None:
    """An episode that was stored before may well be older than a use with the same request."""
    tied = _still_its_own(db, episode, traces, is_news)
    for part in batches(list(traces.calls)):
        for row in db.execute(_MAKERS, {"asked": part}).all():
            if (is_news or not row.episode) and not _is_taken(row, tied):
                tied.append(row)
    parts = batches(list(traces.anchors))
    awaited = sorted(anchor for part in parts for anchor in db.scalars(_AWAITED, {"asked": part}))
    waiting = [row for anchor in awaited for row in db.execute(_WAITING, {"anchor": anchor})]
    # Of the conversations that said the same, the likeliest gives all of its uses.
    threads = {traces.thread, *(row.thread for row in tied)}
    waiting.sort(key=lambda row: (row.thread in threads, row.scope == traces.scope), reverse=True)
    for row in filter(partial(_may_be_of, traces), waiting):
        rivals = {one.thread for one in tied if (one.anchor, one.way) == (row.anchor, row.way)}
        is_likely = row.thread in threads or (is_news and rivals <= {row.thread})
        if is_likely and not _is_taken(row, tied):
            tied.append(row)
    for row in tied:
        change = _as_seen(row, traces) | {"episode": episode}
        if any(getattr(row, name) != value for name, value in change.items()):
            db.execute(_UPDATE, change | {"row": row.id})
    for id, anchor in db.execute(_PROPOSED, {"asked": traces.threads}).all() if is_news else ():
        if traces.anchors.get(anchor):  # The model answered, and the calls were not made.
            db.execute(_UPDATE, {"row": id, "taken": 0})


def tokens_of(call: Call) -> int:
    """A rough count, which is quick."""
    return (len(call.key) + len(call.result or "")) // CHARACTERS_PER_TOKEN


def tokens_asking(call: Call) -> int:
    return len(call.key) // CHARACTERS_PER_TOKEN


def _is_the_models(turn: Turn) -> bool:
    return turn.role == "assistant" and not turn.by_etude


def _still_its_own(db: Connection, episode: str, traces: Traces, is_news: bool) -> list[Row[Any]]:
    """Two conversations that begin alike are one episode until they part."""
    kept = []
    for row in db.execute(_TIED, {"episode": episode}).all():
        if row.first_call:
            is_foreign = bool(traces.calls) and row.first_call not in traces.calls
        else:
            is_foreign = row.way != "view" and traces.thread not in (None, row.thread)
        if is_news and is_foreign:
            db.execute(_UPDATE, {"row": row.id, "episode": None})
        else:
            kept.append(row)
    return kept


def _may_be_of(traces: Traces, row: Row[Any]) -> bool:
    agrees = all(traces.scope.get(label, value) == value for label, value in row.scope.items())
    return agrees and (row.at <= traces.latest or row.thread == traces.thread)


def _is_taken(row: Row[Any], tied: list[Row[Any]]) -> bool:
    return any(
        one.anchor == row.anchor or one.withheld != row.withheld
        for one in tied
        if one.skill == row.skill
    )


def _as_seen(row: Row[Any], traces: Traces) -> dict[str, object]:
    if row.way in ("hook", "view") and row.anchor in traces.anchors:  # It stays in the history.
        return {"carried_tokens": row.added_tokens * max(traces.anchors[row.anchor] - 1, 0)}
    if not (made := [traces.calls[id] for id in row.calls if id in traces.calls]):
        return {}
    broke = all(failed for _, failed in made) and row.ending == "read_ahead"
    carried = sum(tokens for tokens, _ in made)
    ending = "broke" if broke else row.ending
    return {"carried_tokens": carried, "ending": ending, "taken": len(made) / len(row.calls)}
