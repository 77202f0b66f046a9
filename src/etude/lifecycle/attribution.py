"""Finding the uses that an episode holds, so that its outcome becomes theirs.

A use that made calls is known by their ids. Any other is known by the request that it served.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from typing import Any, NamedTuple

from etude.episodes.episode import OWN_CALL_PREFIX, Episode, Scope
from etude.lifecycle.bills import Bill, Tokens, bill_of, tokens_of
from etude.lifecycle.occasions import prompt_anchor, request_anchors, thread_of, view_anchor
from etude.store.transaction import Transaction
from etude.store.uses import StoredUse

MAX_EPISODE = 86400  # seconds: a later use of the same words belongs to another episode


class OwnCall(NamedTuple):
    """A call that Etude made."""

    place: int
    """Of its turn, in the episode."""
    share: float
    """Of that turn."""
    tokens: int
    """With its result."""
    failed: bool


@dataclass(frozen=True)
class Traces:
    """What an episode shows of its uses. They are taken before redaction changes its words."""

    anchors: dict[str, int]
    """Each with the place of the turn that follows it."""
    calls: dict[str, OwnCall]
    """By id."""
    bill: Bill
    scope: Scope
    threads: list[str]
    """What its conversation may be known by: its id, if it has one, and then its first words."""
    has_id: bool
    latest: float

    @property
    def thread(self) -> str | None:
        return self.threads[0] if self.has_id else None


def traces_of(episode: Episode) -> Traces:
    session, of_requests = episode.conversation, request_anchors(episode.turns)
    anchors, calls = {}, {}
    for place, turn in enumerate(episode.turns):
        if turn.role == "user":
            anchors[next(of_requests)] = place + 1
            if session:
                anchors[prompt_anchor(session, turn.text)] = place + 1
        for call in turn.calls:
            if call.id.startswith(OWN_CALL_PREFIX):
                calls[call.id] = OwnCall(place, 1 / len(turn.calls), tokens_of(call), call.failed)
            # A client puts its own prefix before the name of a server's tool.
            elif call.name.endswith("skill_view"):
                anchors.setdefault(view_anchor(str(call.arguments.get("name"))), place + 1)
    start = episode.started_at
    latest = start.replace(tzinfo=start.tzinfo or UTC).timestamp() if start else float("inf")
    threads = [thread_of(key, episode.scope) for key in (session, next(iter(anchors), "")) if key]
    bill = bill_of(episode)
    return Traces(anchors, calls, bill, episode.scope, threads, bool(session), latest + MAX_EPISODE)


def attribute_uses(db: Transaction, episode: str, traces: Traces, is_news: bool) -> None:
    """Link an episode to the uses that it holds: by their calls, and then by their requests.

    An episode that was stored before may well be older than a use with the same request.
    """
    own = _still_its_own(db, episode, traces, is_news)
    for use in db.uses.starting_with(list(traces.calls)):
        if (is_news or not use.episode) and not _is_taken(use, own):
            own.append(use)
    waiting = db.uses.unattributed(list(traces.anchors))
    # Of the conversations that said the same, the likeliest gives all of its uses.
    threads = {traces.thread, *(use.thread for use in own)}
    waiting.sort(key=lambda use: (use.thread in threads, use.scope == traces.scope), reverse=True)
    for use in filter(partial(_may_be_of, traces), waiting):
        rivals = {
            other.thread for other in own if (other.anchor, other.way) == (use.anchor, use.way)
        }
        is_likely = use.thread in threads or (is_news and rivals <= {use.thread})
        if is_likely and not _is_taken(use, own):
            own.append(use)
    for use in own:
        change = _as_seen(use, traces) | {"episode": episode}
        if any(getattr(use, name) != value for name, value in change.items()):
            db.uses.change(use.id, **change)
    if is_news:
        for id, anchor in db.uses.proposed_in(traces.threads):
            if anchor in traces.anchors and traces.bill.turns_from(traces.anchors[anchor]):
                db.uses.change(id, taken=0)  # The model answered, and the calls were not made.


def billing_of(ids: Sequence[str], traces: Traces) -> dict[str, Any]:
    """Return the fields of a use that say how its calls bore on the episode's bill."""
    bill, made = traces.bill, [traces.calls[id] for id in ids if id in traces.calls]
    carried = sum((bill.carried(call.tokens, call.place + 1) for call in made), Tokens())
    saved = sum((bill.skipped(call.place, 0) * call.share for call in made), Tokens())
    is_known = saved.input and any(bill.cached_share(call.place) is not None for call in made)
    return _carrying(carried) | {"cached_share": saved.cached / saved.input if is_known else None}


def _carrying(carried: Tokens) -> dict[str, Any]:
    uncached, cached, written = map(round, (carried.uncached, carried.cached, carried.written))
    return {
        "carried_tokens": uncached + cached + written,
        "carried_cached": cached,
        "carried_written": written,
    }


def _still_its_own(db: Transaction, episode: str, traces: Traces, is_news: bool) -> list[StoredUse]:
    """Return the uses that still belong to an episode, and unlink the others.

    Two conversations that begin alike are one episode until they part.
    """
    kept = []
    for use in db.uses.attributed_to(episode):
        if use.first_call:
            is_foreign = bool(traces.calls) and use.first_call not in traces.calls
        else:
            is_foreign = use.way != "view" and traces.thread not in (None, use.thread)
        if is_news and is_foreign:
            db.uses.change(use.id, episode=None)
        else:
            kept.append(use)
    return kept


def _may_be_of(traces: Traces, use: StoredUse) -> bool:
    agrees = all(traces.scope.get(label, value) == value for label, value in use.scope.items())
    return agrees and (use.at <= traces.latest or use.thread == traces.thread)


def _is_taken(use: StoredUse, own: list[StoredUse]) -> bool:
    return any(
        other.anchor == use.anchor or other.withheld != use.withheld
        for other in own
        if other.skill == use.skill
    )


def _as_seen(use: StoredUse, traces: Traces) -> dict[str, object]:
    if use.way in ("hook", "view") and use.anchor in traces.anchors:  # It stays in the history.
        again = max(traces.bill.turns_from(traces.anchors[use.anchor]) - 1, 0)
        return _carrying(traces.bill.readings_again(again) * use.added_tokens)
    if not (made := [traces.calls[id] for id in use.calls if id in traces.calls]):
        return {}
    broke = all(call.failed for call in made) and use.ending == "read_ahead"
    taken = len(made) / len(use.calls)
    seen: dict[str, object] = {"ending": "broke" if broke else use.ending, "taken": taken}
    if traces.bill.is_counted and use.way in ("next_calls", "proxy"):
        # The provider's counts take in all that it was sent, so they beat the first estimate.
        sent = sum(traces.bill.prompts[call.place] * call.share for call in made)
        seen["input_tokens"] = round(sent / taken)
    return seen | billing_of(use.calls, traces)
