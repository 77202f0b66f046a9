"""The logic that the server and the wrapped clients share. They move the bytes.

    passage = relay.open(method, path, headers, body)
    answer = relay.answer(passage.exchange)  # or else send the passage upstream, and hear the reply
    relay.finish(passage.exchange)

None of these raises: whatever goes wrong, the request goes upstream.
"""

import asyncio
import json
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import httpx2

from etude.episodes.values import Malformed
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.round_process import BackgroundLearner
from etude.library.traffic import chains
from etude.library.traffic.backlog import Backlog
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.intercept import Answer, Interception, Interceptor, answer_for
from etude.library.traffic.labels import labels_in, without_labels
from etude.library.traffic.metrics import Metrics, log
from etude.library.traffic.recorder import Recorder
from etude.library.traffic.shadow import Shadow
from etude.library.traffic.wire import wire_at
from etude.library.traffic.wire.bodies import decompressed, object_in, readable_codings
from etude.library.traffic.wire.responses import RESPONSES

Mode = Literal["record", "shadow", "act"]

DEADLINE = 1.0  # seconds for a decision
FLUSH_SECONDS = 20.0
DECIDERS = 4  # threads

Decided = tuple[Interception, Answer | None]


@dataclass
class Passage:
    """A request as it is to go upstream."""

    headers: httpx2.Headers
    body: bytes
    exchange: Exchange | None = None
    """None if it is not a turn of a conversation."""


def relay_key(opened: OpenLibrary, mode: Mode) -> object:
    """Return a key that is equal for the libraries that may share one relay."""
    return opened.store.folder, opened.policy, mode


class Relay:
    def __init__(self, opened: OpenLibrary, mode: Mode) -> None:
        store, policy = opened.store, opened.policy
        self.mode, self.metrics = mode, Metrics()
        self.shadow = Shadow(store, policy.is_write, self.metrics) if mode == "shadow" else None
        self.learning = BackgroundLearner(opened, self._note_round, self._note_failed_round)
        self._interceptor, self._chains = Interceptor(opened.solver.pipelines), chains.Chains(store)
        self.recorder = Recorder(
            opened, self._interceptor, self._chains, self.learning, self.shadow, self.metrics
        )
        self._backlog = Backlog(self.recorder.record)
        self._threads = ThreadPoolExecutor(DECIDERS, "etude-decider")
        self._overdue: set[Future[Decided]] = set()
        self.metrics.waiting.set_function(lambda: self._backlog.bytes)
        if mode == "act":
            opened.solver.pipelines.dispatcher()  # so that the first request need not load it
        self.learning.nudge()  # The last proxy may have stopped before its round

    def open(
        self,
        method: str,
        path: str,
        headers: httpx2.Headers,
        body: bytes,
        scope: dict[str, str] | None = None,
    ) -> Passage:
        passage = Passage(without_labels(headers), body)
        if method != "POST":
            return passage
        try:
            if chains.ROUTES.search(path):
                self._spell_out(passage)
            if wire := wire_at(path):
                said = labels_in(headers)
                labels = replace(said, scope={**(scope or {}), **said.scope})
                coding = passage.headers.get("content-encoding", "")
                passage.exchange = Exchange(wire, labels, passage.body, coding)
                if accepted := headers.get("accept-encoding"):
                    passage.headers["accept-encoding"] = readable_codings(accepted)
        except Exception as error:
            self.metrics.trouble("unreadable", "A request was only passed on", error)
        return passage

    def answer(self, exchange: Exchange) -> Answer | None:
        if not (deciding := self._start(exchange)):
            return None
        try:
            return self._settle(exchange, *deciding.result(DEADLINE))
        except Exception as error:
            self._give_up(deciding, error)
            return None

    async def aanswer(self, exchange: Exchange) -> Answer | None:
        if not (deciding := self._start(exchange)):
            return None
        try:
            decided = await asyncio.wait_for(asyncio.wrap_future(deciding), DEADLINE)
            return self._settle(exchange, *decided)
        except Exception as error:
            self._give_up(deciding, error)
            return None

    def finish(self, exchange: Exchange) -> None:
        self.metrics.turns.labels(exchange.wire.name, "etude" if exchange.made else "model").inc()
        try:
            if not self._backlog.add(exchange):
                raise EtudeError("too much is waiting to be stored")
        except Exception as error:
            self.metrics.trouble("dropped", "A turn was not recorded", error)

    def flush(self) -> bool:
        """Wait for every turn so far to be stored, and return whether it was in time."""
        return self._backlog.flush(FLUSH_SECONDS)

    def close(self) -> None:
        if not self.flush():
            self.metrics.trouble("lost", "The last turns were not recorded", "the library is busy")
        self.learning.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _note_round(self, news: list[str]) -> None:
        self.metrics.rounds.inc()
        for line in news:
            log.info("%s", line)

    def _note_failed_round(self, error: Exception) -> None:
        self.metrics.trouble("learning", "Learning failed; `etude learn` says more", error)

    def _spell_out(self, passage: Passage) -> None:
        """Replace Etude's own ids, in any mode, since a conversation may have begun in another."""
        try:
            text = decompressed(passage.body, passage.headers.get("content-encoding", ""))
            if not any(name in text for name in chains.OWN_NAMES):
                return
            request = object_in(text)
            spelled = self._chains.spelled_out(request)
        except Malformed:
            return
        if spelled is not request:
            passage.body = json.dumps(spelled).encode()
            passage.headers.pop("content-encoding", None)
            passage.headers.pop("transfer-encoding", None)
            passage.headers["content-length"] = str(len(passage.body))

    def _start(self, exchange: Exchange) -> Future[Decided] | None:
        if self.mode != "act":
            return None
        if self._overdue:  # Whatever holds that one up would hold up this one
            self.metrics.passed.labels("slow").inc()
            return None
        try:
            return self._threads.submit(self._decide, exchange)
        except RuntimeError:  # Python is exiting
            return None

    def _decide(self, exchange: Exchange) -> Decided:
        with self.metrics.deciding.time():
            decision = self._interceptor.decide(exchange)
            if not decision.calls:
                return decision, None
            answer = answer_for(exchange, decision)
            if exchange.wire is RESPONSES:
                self._chains.remember(decision.request, answer.reply)
            return decision, answer

    def _settle(
        self, exchange: Exchange, decision: Interception, answer: Answer | None
    ) -> Answer | None:
        exchange.proposal, exchange.made = decision.proposal, decision.calls
        if answer:
            exchange.begin_reply(200)
            exchange.hear(answer.body)
        else:
            self.metrics.passed.labels(decision.reason).inc()
        return answer

    def _give_up(self, deciding: Future[Decided], error: Exception) -> None:
        is_late = isinstance(error, TimeoutError)
        if is_late and not deciding.cancel():
            self._overdue.add(deciding)
            deciding.add_done_callback(self._overdue.discard)
        kind = "slow" if is_late else "failed"
        cause = f"deciding took over {DEADLINE:g} s" if is_late else error
        self.metrics.passed.labels(kind).inc()
        self.metrics.trouble(kind, "A turn was left to the model", cause)
