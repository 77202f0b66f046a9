"""Whether Etude makes a turn, and the reply that it then gives."""

import hashlib
import json
from dataclasses import dataclass, field

from etude.episodes.episode import OWN_CALL_PREFIX, Call, Episode, Turn
from etude.episodes.tool_definitions import TOOL_CHANGES
from etude.episodes.values import Malformed, Record, at
from etude.library.traffic.exchange import Exchange
from etude.library.traffic.strict_models import StrictModels
from etude.library.traffic.wire.bodies import EVENT_STREAM
from etude.library.traffic.wire.protocol import Forbidden, callable_functions
from etude.lifecycle.active import ActivePipelines, Proposal


@dataclass(frozen=True)
class Interception:
    request: Record
    proposal: Proposal | None = None
    calls: list[Call] = field(default_factory=list)
    reason: str = ""
    """Why there are none."""


@dataclass(frozen=True)
class Answer:
    reply: Record
    content_type: str
    body: bytes


class Interceptor:
    def __init__(self, pipelines: ActivePipelines, strict_models: StrictModels) -> None:
        self._pipelines = pipelines
        self._strict_models = strict_models

    def decide(self, exchange: Exchange, holdout: bool = True) -> Interception:
        """Return the calls to make, or why none. It only reads, so a late one can be dropped."""
        request: Record = {}
        try:
            request = exchange.request()
            if not (tools := callable_functions(request)):
                raise Forbidden("no_tools")
            offer = exchange.wire.offer(request)
            turns = exchange.wire.turns(request)
            self._strict_models.forbid(request, exchange.wire, turns)
        except Forbidden as rule:
            return Interception(request, reason=str(rule))
        except Malformed:
            return Interception(request, reason="unreadable")
        scope, conversation = exchange.labels.scope, exchange.labels.conversation
        proposal = self._pipelines.propose(
            turns, scope, tools, conversation, holdout=holdout, caller=exchange.labels.caller
        )
        calls = offer.among(proposal.calls)
        reason = "" if calls else "tool_choice" if proposal.calls else "no_skill"
        return Interception(request, proposal, calls, reason)


def answer_for(exchange: Exchange, decision: Interception) -> Answer:
    request, wire = decision.request, exchange.wire
    reply = wire.reply(request, decision.calls, _tag(exchange, decision))
    if request.get("stream"):
        frames = "".join(wire.stream(request, reply))
        return Answer(reply, f"{EVENT_STREAM}; charset=utf-8", frames.encode())
    return Answer(reply, "application/json", json.dumps(reply).encode())


def _tag(exchange: Exchange, decision: Interception) -> str:
    """Return an id that a retry repeats: a mark of the episode, and a digest for its pictures."""
    assert decision.proposal
    turns = (*decision.proposal.turns, Turn(role="assistant", calls=tuple(decision.calls)))
    mark = Episode(turns=turns, scope=exchange.labels.scope).id
    if any(at(item, "type") in TOOL_CHANGES for item in exchange.wire.messages(decision.request)):
        mark = ""  # A conversation that was rebuilt from its episode would undo these changes
    digest = hashlib.sha256(decision.calls[0].id.encode() + exchange.asked).hexdigest()
    return f"{OWN_CALL_PREFIX}{mark}_{digest[:24]}"
