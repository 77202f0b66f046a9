"""From a request to the pipeline of a whole task that explains it, or to one for each part."""

from collections.abc import Iterable, Sequence
from datetime import date
from functools import cache

from etude.dsl.phrases import listed
from etude.dsl.terms import Expr, expr
from etude.episodes.episode import Scope, Turn, applies, call_key
from etude.match.cues import CueIndex
from etude.match.instructions import fits_any
from etude.match.near_misses import UNEXPLAINED, why_none_fits
from etude.match.parser import MAX_CHARACTERS, Parse, parse, understand
from etude.match.parts import Part, are_separate_tasks, parts_of
from etude.runtime.causes import Cause
from etude.runtime.conversation import (
    bindings_for,
    sole_request,
    without_slots,
)
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.runnable import PipelineMatch, Runnable
from etude.runtime.stepper import HandBack
from etude.skills.pipeline import Pipeline, steps_in
from etude.text.dates import misnamed_day
from etude.text.tokens import tokenize
from etude.tools.policy import Policy

MAX_DOUBTS_SHOWN = 3


def clock() -> str:
    """Return today's date, as `YYYY-MM-DD`."""
    return date.today().isoformat()


class RequestMatcher:
    """Matches requests to the pipelines of whole tasks.

    Where a method takes `today`, it is the date by the clock. A replay gives its run's.
    """

    def __init__(
        self, skills: Iterable[Runnable], policy: Policy, inactive: Iterable[Runnable] = ()
    ) -> None:
        """The `inactive` never run. They show where a narrower scope does a task another way."""
        self.policy = policy
        self._inactive = CueIndex((skill, skill.cues) for skill in inactive)
        self.templates = {skill: skill.templates for skill in skills if skill.templates}
        self._whole_tasks = CueIndex((skill, skill.cues) for skill in self.templates)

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
        return self._clear_reading(request, scope, under) is not None

    def parts_of(
        self, request: str, scope: Scope, under: Sequence[Turn] | None = None
    ) -> list[str]:
        """Return the known requests that this one joins, or none."""
        read = cache(lambda text: self._clear_reading(text, scope, under))
        texts = parts_of(request, lambda text: read(text) is not None)
        parts = [part for text in texts if (part := read(text))]
        return texts if are_separate_tasks(parts, self.policy.is_write) else []

    def _clear_reading(self, text: str, scope: Scope, under: Sequence[Turn] | None) -> Part | None:
        match self._best_readings(text, scope, under):
            case [(skill, reading)] if not reading.doubts:
                return Part(text, skill.pipeline, reading.values)
        return None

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
        if misnamed := misnamed_day(request, known.get(expr("today"))):
            doubt = f"the request {misnamed}"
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


def _writes_of(pipeline: Pipeline, policy: Policy) -> set[str]:
    """Return each write's tool with its constants, or a mark for a pipeline that writes nothing."""
    writes = (step for step in steps_in(pipeline.steps) if policy.is_write(step.tool))
    return {
        call_key(step.tool, {k: v for k, v in step.arguments.items() if not isinstance(v, Expr)})
        for step in writes
    } or {""}
