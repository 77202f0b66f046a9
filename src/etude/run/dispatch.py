"""From a conversation to the pipeline that answers it, and that pipeline's next move."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile

from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Value
from etude.dsl.phrases import listed
from etude.dsl.terms import Expr, expr
from etude.episodes.episode import OWN_CALL_PREFIX, Call, Scope, Turn, applies
from etude.language.lexicon import CAUTION, words_among
from etude.language.tokens import tokenize
from etude.match.cues import Cue, Cues
from etude.match.parser import understand, unexplained
from etude.match.templates import Grammar
from etude.run.policy import Policy
from etude.run.read_ahead import Conversation, cues_of, is_mention, read_ahead
from etude.run.stepper import Done, HandBack, Make, step
from etude.skills.pipeline import Pipeline

MAX_READS_AHEAD = 20


@dataclass(frozen=True, eq=False)
class Runnable:
    name: str
    pipeline: Pipeline
    scope: Scope
    version: int = 0
    is_learned: bool = True
    odds: float = 1
    """The share of its calls that the agent made too, when it was tested."""

    @cached_property
    def grammar(self) -> Grammar | None:
        """None if it reads ahead."""
        return Grammar(self.pipeline.request) if self.pipeline.request else None

    @cached_property
    def cues(self) -> Collection[Cue]:
        return self.grammar.cues() if self.grammar else cues_of(self.pipeline)

    @cached_property
    def tools(self) -> list[str]:
        return self.pipeline.tools


@dataclass(frozen=True)
class Move:
    """What one pipeline does in one turn: calls, or an end."""

    skill: Runnable
    calls: Sequence[Call] = ()
    end: Done | HandBack | None = None


@dataclass(frozen=True)
class Match:
    """A pipeline that understood a request, and what it read from it."""

    skill: Runnable
    known: dict[Expr, Value]


class Dispatcher:
    def __init__(self, skills: Iterable[Runnable], policy: Policy) -> None:
        self.policy = policy
        skills = list(skills)
        self.grammars = {skill: skill.grammar for skill in skills if skill.grammar}
        self._whole_tasks = Cues((skill, skill.cues) for skill in self.grammars)
        self._fragments = Cues((skill, skill.cues) for skill in skills if not skill.grammar)
        self._mentions = [sign for sign in self._fragments.signs if is_mention(sign)]

    def match(self, turns: Sequence[Turn], scope: Scope) -> Match | HandBack:
        if (request := sole_request(turns)) is None:
            return HandBack("whole tasks are run only from a single request")
        return self._match(turns, scope) or HandBack(self._why_not(request, scope))

    def _match(self, turns: Sequence[Turn], scope: Scope) -> Match | HandBack | None:
        """None if no pipeline understands, since saying why takes longer than finding that out."""
        if (request := sole_request(turns)) is None:
            return None
        said = {token.text for token in tokenize(request)}
        readings = [
            (skill, reading)
            for skill in self._whole_tasks.given(said)
            if self.grammars[skill].may_explain(said) and applies(skill.scope, scope)
            for reading in understand(self.grammars[skill], request)
        ]
        if not readings:
            return None
        strongest = max((reading.strength, len(skill.scope)) for skill, reading in readings)
        best = [(s, r) for s, r in readings if (r.strength, len(s.scope)) == strongest]
        if len(best) > 1:
            names = list(dict.fromkeys(skill.name for skill, _ in best))
            return HandBack(f"the request can be read in more than one way, by {listed(names)}")
        skill, reading = best[0]
        wording = without_slots(request, [place[1:] for place in reading.places])
        return Match(skill, bindings_for(reading.values, wording, turns))

    def next_calls(self, turns: Sequence[Turn], scope: Scope) -> list[Call]:
        return [call for move in self.moves(turns, scope) for call in move.calls]

    def moves(
        self,
        turns: Sequence[Turn],
        scope: Scope,
        offered: Collection[str] | None = None,
        whole_tasks: bool = True,
    ) -> list[Move]:
        """That of the pipeline for the whole task or, if it has none, those that read ahead."""
        made = [call for turn in turns for call in turn.calls]
        spoken = [turn for turn in turns if turn.role != "system"]
        if not spoken or not _awaits_the_model(spoken[-1]):
            return []
        may_match = whole_tasks and self.grammars and not _is_qualified(turns)
        match, moves = self._match(turns, scope) if may_match else None, []
        if isinstance(match, Match) and not lacking_tools(match.skill, offered):
            decision = step(match.skill.pipeline, match.known, made, self.policy)
            if isinstance(decision, Make):
                return [Move(match.skill, decision.calls)]
            if spoken[-1].by_etude and isinstance(decision, Done | HandBack):
                moves.append(Move(match.skill, end=decision))
            if not isinstance(decision, HandBack):
                return moves
        conversation = Conversation().after(turns, self.policy)
        known = conversation.known
        signs = {*known, *(mention for mention in self._mentions if evaluate(mention, known))}
        reads = {
            call.key: (skill, call)
            for skill in self._fragments.given(signs)
            if applies(skill.scope, scope)
            if offered is None or any(tool in offered for tool in skill.tools)
            for call in read_ahead(skill.pipeline, conversation)
            if not self.policy.is_write(call.name) and (offered is None or call.name in offered)
        }
        return moves + [Move(s, [call]) for s, call in list(reads.values())[:MAX_READS_AHEAD]]

    def _why_not(self, request: str, scope: Scope) -> str:
        said = {token.text for token in tokenize(request)}
        skills = [
            skill
            for skill, grammar in self.grammars.items()
            if applies(skill.scope, scope)
            if grammar.intents & said or any(map(grammar.intents.isdisjoint, grammar.wordings))
        ]

        def nearness(skill: Runnable) -> float:
            wordings = self.grammars[skill].wordings
            parts = ({s for s in wording if s.isalnum()} for wording in wordings)
            return max(len(said & part) / max(len(part), 1) for part in parts)

        nearest = max(skills, key=nearness, default=None)
        if nearest is None or nearness(nearest) <= 0.5:
            return "no active pipeline handles requests like this"
        if not (strange := unexplained(self.grammars[nearest], request)):
            return f"the request is not worded like any example of {nearest.name}"
        quoted = listed([f'"{word}"' for word in strange[:5]])
        return f"the request says {quoted}, which the examples of {nearest.name} do not explain"


def lacking_tools(skill: Runnable, offered: Collection[str] | None) -> HandBack | None:
    lacking = [tool for tool in skill.tools if offered is not None and tool not in offered]
    return (
        HandBack(f"{skill.name} needs {listed(lacking)}, which was not given") if lacking else None
    )


def sole_request(turns: Sequence[Turn]) -> str | None:
    """The user's one message. With a second, each may qualify the other, which takes a model."""
    spoken = [turn for turn in turns if turn.role != "system"]
    requests = [turn for turn in spoken if turn.role == "user"]
    if len(requests) != 1 or any(turn.calls for turn in spoken[: spoken.index(requests[0])]):
        return None
    return requests[0].text


def without_slots(request: str, places: Iterable[tuple[int, int]]) -> str:
    for start, end in sorted(places, reverse=True):
        request = f"{request[:start]} {request[end:]}"
    return request


def bindings_for(
    slots: Mapping[str, Value], wording: str, turns: Sequence[Turn]
) -> dict[Expr, Value]:
    known = {expr("slot", name): value for name, value in slots.items()}
    known[expr("request")] = wording
    known[expr("said")] = [turn.text for turn in turns if turn.role == "user"][:1]
    if instructions := [turn.text for turn in turns if turn.role == "system"]:
        known[expr("instructions")] = instructions[0]
    return known


def with_ids(calls: Sequence[Call], turns: Sequence[Turn], conversation: str | None) -> list[Call]:
    """Ids that follow from the conversation, so that a retried request gets the same ones."""
    history = repr(
        [conversation, [(t.role, t.text, [(c.id, c.key) for c in t.calls]) for t in turns]]
    )
    digests = (hashlib.sha256(ascii((history, call.key)).encode()).hexdigest() for call in calls)
    return [
        call.model_copy(update={"id": OWN_CALL_PREFIX + digest[:24]})
        for call, digest in zip(calls, digests, strict=True)
    ]


def _is_qualified(turns: Sequence[Turn]) -> bool:
    """Whether the agent or its harness has since said something that may change the request."""
    since = list(dropwhile(lambda turn: turn.role != "user", turns))[1:]
    return any(
        (turn.role == "assistant" and not turn.calls) or words_among(turn.text, CAUTION)
        for turn in since
    )


def _awaits_the_model(last: Turn) -> bool:
    answered = bool(last.calls) and all(call.result is not None for call in last.calls)
    return last.role == "user" or answered
