"""The logic that the server and the wrapped clients share. They move the bytes.

    passage = relay.open(method, path, headers, body)
    answer = relay.answer(passage.exchange)  # or else send the passage upstream, and hear the reply
    relay.repair(passage, refusal)  # if that reply is an error: whether to send it once more
    relay.finish(passage.exchange)

None of these raises: whatever goes wrong, the request goes upstream.
"""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import quote

import httpx2

from etude.episodes.episode import Call, Turn
from etude.episodes.values import Malformed, Record
from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.round_process import BackgroundLearner
from etude.library.traffic import chains
from etude.library.traffic.auditor import Auditor
from etude.library.traffic.backlog import Backlog
from etude.library.traffic.comparison import ModelTurn
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.intercept import Answer, Interception, Interceptor, answer_for
from etude.library.traffic.labels import labels_in, without_labels
from etude.library.traffic.metrics import Metrics, log
from etude.library.traffic.recorder import Recorder
from etude.library.traffic.shadow import Shadow
from etude.library.traffic.strict_models import StrictModels
from etude.library.traffic.wire import wire_at
from etude.library.traffic.wire.bodies import decompressed, object_in, readable_codings
from etude.library.traffic.wire.responses import RESPONSES
from etude.lifecycle.active import Proposal
from etude.runtime.causes import Cause
from etude.tools.limits import idle_limits

Mode = Literal["record", "shadow", "act"]

DEADLINE = 1.0  # seconds for a decision
FLUSH_SECONDS = 20.0
DECIDERS = 4  # threads
SKILL_HEADER = "X-Etude-Skill"

Decided = tuple[Interception, Answer | None]


@dataclass
class Passage:
    """A request as it is to go upstream."""

    headers: httpx2.Headers
    body: bytes
    exchange: Exchange | None = None
    """None if it is not a turn of a conversation."""

    def rewrite(self, request: Record) -> None:
        self.body = json.dumps(request).encode()
        self.headers.pop("content-encoding", None)
        self.headers.pop("transfer-encoding", None)
        self.headers["content-length"] = str(len(self.body))


def relay_key(opened: OpenLibrary, mode: Mode) -> object:
    """Return a key that is equal for the libraries that may share one relay."""
    return opened.store.folder, opened.controls.given, mode


def answer_headers(exchange: Exchange, answer: Answer) -> dict[str, str]:
    """Return the headers of a reply that Etude made, which name its skills."""
    assert exchange.proposal
    skills = dict.fromkeys(exchange.proposal.makers[call.id].name for call in exchange.made)
    return {"content-type": answer.content_type, SKILL_HEADER: ",".join(map(quote, skills))}


class Relay:
    def __init__(self, opened: OpenLibrary, mode: Mode) -> None:
        store, pipelines = opened.store, opened.solver.pipelines
        self._opened, self._pipelines = opened, pipelines
        self.mode, self.metrics = mode, Metrics()
        self.learning = BackgroundLearner(opened, self._note_round, self._note_failed_round)
        self._strict_models, self._chains = StrictModels(store), chains.Chains(store)
        self._interceptor = Interceptor(pipelines, self._strict_models)
        self._auditor, self.shadow = Auditor(store, pipelines, self.metrics), None
        if mode == "shadow":
            self.shadow = Shadow(store, pipelines, self._interceptor, self.metrics)
        self.recorder = Recorder(
            opened, self._interceptor, self._chains, self.learning, self._observe, self.metrics
        )
        self._backlog = Backlog(self._record)
        self._threads = ThreadPoolExecutor(DECIDERS, "etude-decider")
        self._overdue: set[Future[Decided]] = set()
        self.metrics.waiting.set_function(lambda: self._backlog.bytes)
        self.metrics.stopped.set_function(self._is_stopped)
        if mode == "act":
            pipelines.dispatcher()  # so that the first request need not load it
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

    def repair(self, passage: Passage, refusal: bytes, coding: str = "") -> bool:
        """Return whether the passage was changed to suit a provider that refused Etude's turn.

        It uses the library, so an event loop calls it in a thread.
        """
        assert passage.exchange
        try:
            if spelled := self._chains.awaited(passage.exchange.request()):
                passage.rewrite(spelled)
                passage.exchange.asked, passage.exchange.asked_coding = passage.body, ""
                return True
            repaired = self._heed(passage.exchange, decompressed(refusal, coding))
        except Exception as error:
            self.metrics.trouble("unreadable", "A refusal was only passed on", error)
            return False
        if repaired:
            passage.rewrite(repaired)
        return bool(repaired)

    def finish(self, exchange: Exchange) -> None:
        self.metrics.turns.labels(exchange.wire.name, "etude" if exchange.made else "model").inc()
        try:
            if not self._backlog.add(exchange, self._is_urgent(exchange)):
                raise EtudeError("too much is waiting to be stored")
        except Exception as error:
            self.metrics.trouble("dropped", "A turn was not recorded", error)

    def flush(self) -> bool:
        """Wait for every turn so far to be stored, and return whether it was in time."""
        return self._backlog.flush(FLUSH_SECONDS)

    def reload(self) -> None:
        """Read the settings and `skills/` again, and say in the log how that went."""
        try:
            self._opened.sync()
        except (EtudeError, OSError) as error:
            log.warning("etude: Reloading failed: %s", error)
            return
        log.info("Reloaded. %s", self.standing())

    def standing(self) -> str:
        """Return what Etude may write, in words, as the rules were last read."""
        rules = self._opened.controls.rules
        if rules.stop:
            return f"Etude makes no turn, since {rules.stop.reason}."
        if self.mode != "act" or not rules.policy.may_write:
            return "Etude makes no write."
        writes = ", ".join(rules.policy.may_write)
        said = f"Etude may write with {writes}, and {rules.audit * 100:g}% of that is audited."
        return " ".join([said, *idle_limits(rules.limits, rules.policy.may_write)])

    def close(self) -> None:
        if not self.flush():
            self.metrics.trouble("lost", "The last turns were not recorded", "the library is busy")
        self.learning.stop()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _is_urgent(self, exchange: Exchange) -> bool:
        if exchange.proposal and exchange.proposal.audited:
            return True  # Until it is compared, its skill goes on writing.
        if exchange.made and exchange.wire is RESPONSES:
            return True  # Until it is stored, no other proxy can go on from it.
        # Until a write is stored, a client that trims its history could be given it again.
        is_write = self._opened.controls.rules.policy.is_write
        return bool(exchange.labels.conversation) and any(is_write(c.name) for c in exchange.made)

    def _heed(self, exchange: Exchange, refusal: bytes) -> Record | None:
        """Remember a refusal if it is of Etude's turn, and return any repaired request."""
        model, repaired = self._strict_models.heed(exchange, refusal)
        if model is not None:
            cause = "its provider refused a conversation that held one"
            self.metrics.trouble("refused", f"Etude holds back its turns for {model!r}", cause)
        return repaired

    def _record(self, batch: Sequence[Exchange]) -> None:
        for exchange in batch:
            with suppress(Exception):  # The recorder reports a reply that cannot be read
                if error := exchange.late_error():
                    self._heed(exchange, json.dumps(error).encode())
        self.recorder.record(batch)

    def _is_stopped(self) -> bool:
        """Return whether Etude is stopped now or, if the library is away, was when last read."""
        with suppress(EtudeError, TimeoutError, RuntimeError):  # The last, after shutting down
            self._threads.submit(self._opened.controls.read).result(DEADLINE)
        return bool(self._opened.controls.rules.stop)

    def _observe(self, exchange: Exchange, turns: Sequence[Turn]) -> None:
        """Compare a model's turn, which ends `turns`, with what Etude would have done."""
        if exchange.made or self.mode == "record":
            return
        try:
            (self.shadow or self._auditor).observe(ModelTurn(exchange, turns))
        except Exception as error:
            self.metrics.trouble("failed", "A turn was not compared", error)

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
            passage.rewrite(spelled)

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
            if proposal := decision.proposal:
                calls = self._pipelines.permitted(proposal, decision.calls, audits=True)
                reason = proposal.hold.cause.name.lower() if proposal.hold else decision.reason
                decision = replace(decision, calls=calls, reason=reason)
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
        if decision.proposal:
            self._count_calls(decision.proposal, decision)
        return answer

    def _count_calls(self, proposal: Proposal, decision: Interception) -> None:
        is_write = self._opened.controls.rules.policy.is_write

        def labels(call: Call) -> tuple[str, str, str]:
            kind = "write" if is_write(call.name) else "read"
            return proposal.makers[call.id].name, call.name, kind

        for call in decision.calls:
            self.metrics.calls.labels(*labels(call)).inc()
        if hold := proposal.hold:
            for call in proposal.calls:
                self.metrics.held.labels(*labels(call), decision.reason).inc()
            if hold.cause is Cause.PAST_A_LIMIT:
                self.metrics.trouble("limit", "A write was left to the model", hold.reason)

    def _give_up(self, deciding: Future[Decided], error: Exception) -> None:
        is_late = isinstance(error, TimeoutError)
        if is_late and not deciding.cancel():
            self._overdue.add(deciding)
            deciding.add_done_callback(self._overdue.discard)
        kind = "slow" if is_late else "failed"
        cause = f"deciding took over {DEADLINE:g} s" if is_late else error
        self.metrics.passed.labels(kind).inc()
        self.metrics.trouble(kind, "A turn was left to the model", cause)
