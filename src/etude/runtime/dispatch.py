"""From a conversation to the pipeline that answers it, and that pipeline's next move."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import combinations, product

from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Value
from etude.dsl.phrases import listed
from etude.dsl.terms import Expr, expr
from etude.episodes.episode import Call, Scope, Turn, applies, call_key
from etude.match.clauses import clauses_of, courtesies, is_like_asides
from etude.match.cues import Cue, CueIndex
from etude.match.instructions import fits_any
from etude.match.near_misses import UNEXPLAINED, why_none_fits
from etude.match.parser import MAX_CHARACTERS, Parse, parse, understand
from etude.match.parts import parts_of
from etude.match.templates import Templates
from etude.runtime.causes import Cause
from etude.runtime.checks import leaves
from etude.runtime.conversation import (
    awaits_the_model,
    bindings_for,
    is_qualified,
    sole_request,
    without_slots,
)
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.read_ahead import cues_of, is_mention, read_ahead
from etude.runtime.stepper import Done, HandBack, NextCalls, StepperResult, step
from etude.skills.pipeline import Pipeline, steps_in
from etude.skills.request import Asides
from etude.text.tokens import tokenize
from etude.text.values import is_distinctive
from etude.tools.policy import Policy

MAX_READS_AHEAD = 20
MAX_DOUBTS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Runnable:
    """A pipeline that is ready to run, with what is needed to choose among several."""

    name: str
    pipeline: Pipeline
    scope: Scope
    version: int = 0
    is_learned: bool = True
    odds: float = 1
    """The share of its calls that the agent made too, when it was tested."""

    @cached_property
    def templates(self) -> Templates | None:
        """Return its request's templates, or None if it starts in the middle of a conversation."""
        return Templates(self.pipeline.request) if self.pipeline.request else None

    @cached_property
    def cues(self) -> Collection[Cue]:
        return self.templates.cues() if self.templates else cues_of(self.pipeline)

    @cached_property
    def specificity(self) -> tuple[int, bool]:
        """Return its rank among those that fit a request equally: the narrower place wins."""
        return len(self.scope), any(self.pipeline.preconditions.instructions or ())

    @cached_property
    def tools(self) -> list[str]:
        return self.pipeline.tools


@dataclass(frozen=True)
class PipelineMove:
    """What one pipeline does in one turn: calls, or an end."""

    skill: Runnable
    calls: Sequence[Call] = ()
    end: Done | HandBack | None = None
    chance: float = 1
    """That the agent would have made the call too, where odds say."""


@dataclass(frozen=True)
class PipelineMatch:
    """A pipeline that fits a request, and what it read from it."""

    skill: Runnable
    known: dict[Expr, Value]
    doubt: str | None = None
    """Why it may only read."""


def clock() -> str:
    """Return today's date, as `YYYY-MM-DD`."""
    return date.today().isoformat()


class Dispatcher:
    """Matches conversations to pipelines, and returns their next moves.

    Where a method takes `today`, it is the date by the clock. A replay gives its run's.
    """

    def __init__(
        self, skills: Iterable[Runnable], policy: Policy, inactive: Iterable[Runnable] = ()
    ) -> None:
        """The `inactive` never run. They show where a narrower scope does a task another way."""
        self.policy = policy
        self._inactive = CueIndex((skill, skill.cues) for skill in inactive)
        skills = list(skills)
        self.templates = {skill: skill.templates for skill in skills if skill.templates}
        self._whole_tasks = CueIndex((skill, skill.cues) for skill in self.templates)
        self._fragments = CueIndex((skill, skill.cues) for skill in skills if not skill.templates)
        self._mentions = [sign for sign in self._fragments.signs if is_mention(sign)]

    def match(self, turns: Sequence[Turn], scope: Scope) -> PipelineMatch | HandBack:
        """Return the one pipeline that explains the whole request, or why there is none.

        This is for a task that comes with no instructions, where the choice of library stands.
        """
        if (request := sole_request(turns)) is None:
            return HandBack(
                "whole tasks are run only from a single request", cause=Cause.NO_PIPELINE
            )
        match = self._match(request, turns, scope, clock(), is_instructed=False)
        if isinstance(match, PipelineMatch) and match.doubt:
            return HandBack(match.doubt, cause=Cause.UNCLEAR_REQUEST)
        if match:
            return match
        in_scope = (
            (skill.name, templates)
            for skill, templates in self.templates.items()
            if applies(skill.scope, scope)
        )
        return HandBack(why_none_fits(request, in_scope), cause=Cause.NO_PIPELINE)

    def clear_match(
        self, turns: Sequence[Turn], scope: Scope, today: str | None
    ) -> PipelineMatch | None:
        """Return the pipeline that a conversation with this opening would follow to its writes."""
        request = sole_request(turns)
        match = self._match(request, turns, scope, today) if request else None
        return match if isinstance(match, PipelineMatch) and not match.doubt else None

    def understands(self, request: str, scope: Scope, under: Sequence[Turn] | None = None) -> bool:
        """Return whether the request has exactly one best reading, with no doubt in it."""
        best = self._best_readings(request, scope, under)
        return len(best) == 1 and not best[0][1].doubts

    def _ends_in_free_text(self, request: str, scope: Scope) -> bool:
        """Return whether whatever follows this request could as well be more of its last value."""
        return any(
            self.templates[skill].slots[name].is_prose and not request[end:].strip(" .。")
            for skill, reading in self._best_readings(request, scope, None)
            for name, _, end in reading.places
        )

    def parts_of(
        self, request: str, scope: Scope, under: Sequence[Turn] | None = None
    ) -> list[str]:
        """Return the known requests that this one joins, or none."""
        parts = parts_of(request, lambda part: self.understands(part, scope, under))
        if any(self._ends_in_free_text(part, scope) for part in parts[:-1]):
            return []
        # One task said twice about one record, as in a subject line and a body, is not two tasks.
        readings = (self._best_readings(part, scope, under)[0] for part in parts)
        distinct = {(skill, repr(reading.values)): reading for skill, reading in readings}
        tasks = [
            set(product(filter(self.policy.is_write, skill.tools), _subjects(reading)))
            for (skill, _), reading in distinct.items()
        ]
        return [] if any(first & second for first, second in combinations(tasks, 2)) else parts

    def moves(
        self,
        turns: Sequence[Turn],
        scope: Scope,
        today: str | None,
        offered: Collection[str] | None = None,
        whole_tasks: bool = True,
    ) -> list[PipelineMove]:
        """Return the next move of the whole task's pipeline or, failing that, of the fragments."""
        spoken = [turn for turn in turns if turn.role != "system"]
        if not spoken or not awaits_the_model(spoken[-1]):
            return []
        point = DecisionPoint(turns, self.policy, today)
        request = None if is_qualified(turns) else sole_request(turns)
        matches = self._matches(request, point, scope) if request and whole_tasks else []
        moves = []
        if matches and not any(check_tools_offered(match.skill, offered) for match in matches):
            skill, decision = self._step_through(matches, point.calls)
            if isinstance(decision, NextCalls):
                return [PipelineMove(skill, decision.calls)]
            if spoken[-1].by_etude and isinstance(decision, Done | HandBack):
                moves.append(PipelineMove(skill, end=decision))
            if not isinstance(decision, HandBack):
                return moves
        # Where a whole task was doubted, a single step must not make its write after all.
        unmatched_request = request if whole_tasks and not matches else None
        return moves + self._moves_of_fragments(point, scope, offered, unmatched_request)

    def _best_readings(
        self, request: str, scope: Scope, under: Sequence[Turn] | None
    ) -> list[tuple[Runnable, Parse]]:
        """Return the parses that rank first by fewest doubts, then strength, then specificity.

        With `under`, only the pipelines that were learned under the instructions in those turns
        count.
        """
        if len(request) > MAX_CHARACTERS or not self.templates:
            return []
        said = {token.text for token in tokenize(request)}
        ranked = [
            ((-len(reading.doubts), reading.strength, skill.specificity), skill, reading)
            for skill in self._whole_tasks.given(said)
            if self.templates[skill].may_explain(said) and applies(skill.scope, scope)
            if under is None or fits_any(skill.pipeline.preconditions.instructions, under)
            for reading in parse(self.templates[skill], request)
        ]
        best = max((rank for rank, _, _ in ranked), default=None)
        return [(skill, reading) for rank, skill, reading in ranked if rank == best]

    def _match(
        self,
        request: str,
        turns: Sequence[Turn],
        scope: Scope,
        today: str | None,
        is_instructed: bool = True,
    ) -> PipelineMatch | HandBack | None:
        """Return the best match, a hand-back for a tie, or None if no pipeline fits.

        None carries no reason, since saying why takes longer than finding that out.
        """
        best = self._best_readings(request, scope, turns if is_instructed else None)
        if not best:
            return None
        skill, reading = best[0]
        doubt = None
        if reading.doubts:
            doubts = listed(reading.doubts[:MAX_DOUBTS_SHOWN])
            doubt = f"the request {doubts}, {UNEXPLAINED.format(skill.name)}"
        if len(best) > 1:
            names = listed(list(dict.fromkeys(skill.name for skill, _ in best)))
            reason = doubt or f"the request can be read in more than one way, by {names}"
            return HandBack(reason, cause=Cause.UNCLEAR_REQUEST)
        if rival := self._rival_of(skill, request, scope):
            doubt = (
                f"the runs in this scope made other writes than {skill.name}, as {rival.name} shows"
            )
        wording = without_slots(request, [place[1:] for place in reading.places])
        known = bindings_for(reading.values, wording, turns, today)
        return PipelineMatch(skill, known | {expr("said"): [request]}, doubt)

    def _rival_of(self, skill: Runnable, request: str, scope: Scope) -> Runnable | None:
        """Return an inactive pipeline of a narrower scope that answers this with other writes."""
        said = {token.text for token in tokenize(request)} if self._inactive else set()
        for other in self._inactive.given(said):
            is_narrower = len(other.scope) > len(skill.scope) and applies(other.scope, scope)
            if is_narrower and other.templates and understand(other.templates, request):
                its_writes = _writes_of(other.pipeline, self.policy)
                if not its_writes <= _writes_of(skill.pipeline, self.policy):
                    return other
        return None

    def _matches(self, request: str, point: DecisionPoint, scope: Scope) -> list[PipelineMatch]:
        """Return one match for the request, or one for each of the requests that it joins."""
        whole = self._match(request, point.turns, scope, point.clock)
        is_clear = isinstance(whole, PipelineMatch) and not whole.doubt
        if not is_clear and self.templates and len(request) <= MAX_CHARACTERS:
            parts = self.parts_of(request, scope, point.turns)
            if found := [self._match(part, point.turns, scope, point.clock) for part in parts]:
                return [match for match in found if isinstance(match, PipelineMatch)]
        return [whole] if isinstance(whole, PipelineMatch) else []

    def _step_through(
        self, matches: Sequence[PipelineMatch], made: Sequence[Call]
    ) -> tuple[Runnable, StepperResult]:
        """Return the first pipeline that is not done, or else the last, with its next move.

        Each part of a request begins where the calls of the part before it end.
        """
        start = 0
        for match in matches:
            pipeline = match.skill.pipeline
            policy = Policy(self.policy.read_only) if match.doubt else self.policy
            first_end = len(made) if match is matches[-1] else start
            for end in range(first_end, len(made) + 1):
                decision = step(pipeline, match.known, made[start:end], policy)
                if not isinstance(decision, NextCalls):
                    break
            if match.doubt and not isinstance(decision, NextCalls):
                decision = HandBack(match.doubt, cause=Cause.UNCLEAR_REQUEST)
            written = {call.key for call in made[:start] if policy.is_write(call.name)}
            if isinstance(decision, NextCalls) and decision.calls[0].key in written:
                decision = HandBack(
                    f"{decision.calls[0].name} would be repeated", cause=Cause.WRITE_REPEATED
                )
            if not isinstance(decision, Done):
                break
            start = end
        return match.skill, decision

    def _moves_of_fragments(
        self,
        point: DecisionPoint,
        scope: Scope,
        offered: Collection[str] | None,
        request: str | None,
    ) -> list[PipelineMove]:
        """Return one write, if a step is sure of it under this request, or else the reads."""
        if not self._fragments:
            return []
        known = point.references
        signs = {*known, *(mention for mention in self._mentions if evaluate(mention, known))}
        reads: dict[str, PipelineMove] = {}
        for skill in self._fragments.given(signs):
            instructions = skill.pipeline.preconditions.instructions
            if not applies(skill.scope, scope) or not fits_any(instructions, point.turns):
                continue
            for call, chance in read_ahead(skill.pipeline, point):
                if offered is not None and call.name not in offered:
                    continue
                if not self.policy.is_write(call.name):
                    reads[call.key] = PipelineMove(skill, [call], chance=chance)
                elif self.policy.allows(call.name) and fits_setting(
                    request, skill.pipeline.setting
                ):
                    return [PipelineMove(skill, [call])]
        return list(reads.values())[:MAX_READS_AHEAD]


def check_tools_offered(skill: Runnable, offered: Collection[str] | None) -> HandBack | None:
    """Return a hand-back if a pipeline needs a tool that is not offered. None offers them all."""
    lacking = [tool for tool in skill.tools if offered is not None and tool not in offered]
    if not lacking:
        return None
    reason = f"{skill.name} needs {listed(lacking)}, which was not given"
    return HandBack(reason, cause=Cause.TOOL_MISSING)


def fits_setting(request: str | None, setting: Asides | None) -> bool:
    """Return whether a request is like those under which a step's examples made its write."""
    if request is None or setting is None or len(request) > MAX_CHARACTERS:
        return False
    clauses = clauses_of(request)
    said = set(clauses) - courtesies(request, clauses)
    return bool(said) and all(is_like_asides(request, place, setting) for place in said)


def _subjects(reading: Parse) -> list[str]:
    """Return the ids and names that a request gives or, if it has none, all its values as one."""
    values = [str(value) for _, value in leaves(reading.values)]
    return list(filter(is_distinctive, values)) or [repr(values)]


def _writes_of(pipeline: Pipeline, policy: Policy) -> set[str]:
    """Return each write's tool with its constants, or a mark for a pipeline that writes nothing."""
    writes = (step for step in steps_in(pipeline.steps) if policy.is_write(step.tool))
    return {
        call_key(step.tool, {k: v for k, v in step.arguments.items() if not isinstance(v, Expr)})
        for step in writes
    } or {""}
