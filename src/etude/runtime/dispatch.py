"""From a conversation to the next move of a whole task, of a step, or of the reads made ahead."""

from collections.abc import Collection, Iterable, Sequence

from etude.dsl.evaluate import evaluate
from etude.episodes.episode import Call, Scope, Turn, applies
from etude.match.cues import CueIndex
from etude.match.instructions import fits_any
from etude.runtime.causes import Cause
from etude.runtime.conversation import (
    awaits_the_model,
    is_qualified,
    sole_request,
)
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.matching import RequestMatcher
from etude.runtime.read_ahead import fits_setting, is_mention, read_ahead
from etude.runtime.runnable import PipelineMatch, PipelineMove, Runnable, check_tools_offered
from etude.runtime.stepper import Done, HandBack, NextCalls, StepperResult, step
from etude.tools.policy import Policy

MAX_READS_AHEAD = 20


class Dispatcher(RequestMatcher):
    """Matches conversations to pipelines, and returns their next moves."""

    def __init__(
        self, skills: Iterable[Runnable], policy: Policy, inactive: Iterable[Runnable] = ()
    ) -> None:
        skills = list(skills)
        super().__init__(skills, policy, inactive)
        self._fragments = CueIndex((skill, skill.cues) for skill in skills if not skill.templates)
        self._mentions = [sign for sign in self._fragments.signs if is_mention(sign)]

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
        """Return one write, if a step is sure of it, or else the reads.

        A step rests on a familiar request, or else on a statement that the user agreed to.
        """
        if not self._fragments:
            return []
        known = point.references
        signs = {*known, *(mention for mention in self._mentions if evaluate(mention, known))}
        reads: dict[str, PipelineMove] = {}
        agreed: dict[str, PipelineMove] = {}
        for skill in self._fragments.given(signs):
            instructions = skill.pipeline.preconditions.instructions
            if not applies(skill.scope, scope) or not fits_any(instructions, point.turns):
                continue
            for call, chance in read_ahead(skill.pipeline, point):
                if offered is not None and call.name not in offered:
                    continue
                if not self.policy.is_write(call.name):
                    reads[call.key] = PipelineMove(skill, [call], chance=chance)
                elif skill.pipeline.statement:
                    agreed[call.key] = PipelineMove(skill, [call])
                elif self.policy.allows(call.name) and fits_setting(
                    request, skill.pipeline.setting
                ):
                    return [PipelineMove(skill, [call])]
        match list(agreed.values()):  # A statement that fits two writes determines neither
            case [move] if self.policy.allows(move.calls[0].name):
                return [move]
        return list(reads.values())[:MAX_READS_AHEAD]
