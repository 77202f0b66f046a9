"""From finished exchanges to stored episodes. All of it runs on the backlog's thread."""

import hashlib
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from cachetools import LRUCache

from etude.episodes.episode import Episode, Scope, Turn
from etude.episodes.incremental import GrowingEpisodes
from etude.episodes.log import Log
from etude.episodes.readers.chat import read_conversation, replies_in
from etude.episodes.tool_definitions import definitions_in
from etude.episodes.values import Malformed, at
from etude.errors import Unavailable
from etude.library.opened import OpenLibrary
from etude.library.round_process import BackgroundLearner
from etude.library.traffic.chains import Chains
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.intercept import Interceptor
from etude.library.traffic.metrics import Metrics
from etude.library.traffic.wire.responses import RESPONSES, items_of
from etude.lifecycle.outcomes import add_episodes, set_outcome
from etude.store.arrivals import Arrival

RETRY_SECONDS = 0.5
MAX_MARKS = 30_000
SOURCE = "proxy"


class Recorder:
    def __init__(
        self,
        opened: OpenLibrary,
        interceptor: Interceptor,
        chains: Chains,
        learning: BackgroundLearner,
        observe: Callable[[Exchange, Sequence[Turn]], None],
        metrics: Metrics,
    ) -> None:
        """`observe` is given each exchange that has a reply, with the conversation up to there."""
        self._store, self._pipelines = opened.store, opened.solver.pipelines
        self._interceptor, self._chains, self._learning = interceptor, chains, learning
        self._observe, self._metrics = observe, metrics
        self._growing = GrowingEpisodes()
        # Two conversations with the same content are one episode, which has only the first's id.
        self._marks = LRUCache[bytes, str](MAX_MARKS)
        self._marking = threading.Lock()

    def record(self, batch: Sequence[Exchange]) -> None:
        """Store the episodes that these exchanges make or extend. It never raises."""
        closed: list[Episode] = []
        for exchange in batch:
            try:
                closed += self._take(exchange)
            except Exception as error:
                self._metrics.trouble("unreadable", "A turn was not recorded", error)
        self._save(closed + self._growing.take_changed())

    def set_outcome(self, conversation: str, scope: Scope, success: bool | None) -> str | None:
        """Judge a conversation's latest episode, and return its id. Any thread may call it."""
        with self._marking:
            mark = self._marks.get(_name(conversation, scope))
        with self._store.writing() as db:
            id = (mark and db.episodes.id_at(mark)) or db.episodes.newest_in(conversation, scope)
            if id:
                set_outcome(db, id, success)
        if id:
            self._learning.nudge()
        return id

    def _take(self, exchange: Exchange) -> list[Episode]:
        """Add an exchange to its episode, and return the episodes that had to make room."""
        if exchange.proposal:
            self._pipelines.commit(exchange.proposal, exchange.made, way="proxy")
        if not 200 <= exchange.status < 300 or not exchange.heard:
            return []
        episode, has_reply = self._episode(exchange)
        if episode is None:
            return []
        if conversation := episode.conversation:
            mark = episode.id
            with self._marking:
                for scope in (episode.scope, {}):
                    self._marks[_name(conversation, scope)] = mark
        if has_reply:
            self._observe(exchange, episode.turns)
        return self._growing.add(episode)

    def _episode(self, exchange: Exchange) -> tuple[Episode | None, bool]:
        """Return the conversation so far, and whether it ends with a reply to this request."""
        request, reply, labels = exchange.request(), exchange.reply(), exchange.labels
        if exchange.wire is RESPONSES:
            request = {**request, "input": self._chains.earlier(request) + items_of(request)}
            if reply and not exchange.made:
                self._chains.remember(request, reply)
        replies, log = replies_in(reply), Log(Path(SOURCE))
        facts = {"source": SOURCE, "started_at": exchange.started_at}
        facts |= {"scope": labels.scope, "conversation": labels.conversation}
        facts["tools"] = definitions_in(request)
        messages = [*exchange.wire.messages(request), *replies]
        episodes = read_conversation(messages, log, facts, at(reply, "usage"))
        if log.left_out["tool results that answer no call"]:
            raise Malformed("a tool result answers no call, so its start is missing")
        if not episodes:
            return None, False
        episode, last = episodes[0], episodes[0].turns[-1]
        has_reply = bool(replies) and last.role == "assistant"
        # Half of a procedure must not pass for a success.
        is_over = has_reply and not last.calls and not exchange.wire.was_cut(reply or {})
        if is_over and labels.success is not None:
            episode = episode.model_copy(update={"success": labels.success, "judged_by": "log"})
        return episode, has_reply

    def _save(self, episodes: Sequence[Episode]) -> None:
        if not episodes:
            return
        try:
            arrivals = self._add_when_free(episodes)
        except Exception as error:
            if len(episodes) == 1:
                self._metrics.trouble("store", "An episode was not stored", error)
            else:  # One that is at fault must not take the others with it
                for episode in episodes:
                    self._save([episode])
            return
        for arrival, count in arrivals.items():
            self._metrics.episodes.labels(arrival).inc(count)
        if any(episode.calls for episode in episodes):
            self._learning.nudge()

    def _add_when_free(self, episodes: Sequence[Episode]) -> Counter[Arrival]:
        """Store episodes, waiting while the library is locked or away. The backlog then fills."""
        while True:
            try:
                return add_episodes(self._store, episodes)
            except Unavailable as error:
                self._metrics.trouble("locked", "Recording waits", error)
                time.sleep(RETRY_SECONDS)


def _name(conversation: str, scope: Scope) -> bytes:
    """Return a key of fixed size for a conversation, whose id may be of any length."""
    return hashlib.sha256(json.dumps([conversation, sorted(scope.items())]).encode()).digest()
