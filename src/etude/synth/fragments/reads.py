"""Learning the odds of reads: for each tool, with which arguments, and when.

Two logistic models are stacked. The first scores each value that an argument might take, given that
the tool is called. The second scores a whole call, from that and the signs of the conversation.
"""

import random
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from etude.dsl.functions import OMITTED
from etude.dsl.terms import expr, negation
from etude.runtime.candidates import Candidate, candidates, key_of, ranked, whole_calls
from etude.runtime.mentions import is_a_number
from etude.skills.odds import Choice, Odds, Scorecard, sign_of_following
from etude.skills.pipeline import Pipeline, Step
from etude.skills.preconditions import Preconditions
from etude.statistics.logistic import Array, fit
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.fragments.decisions import RecordedDecision, impersonal, tasks_with_each
from etude.synth.fragments.origins import ArgumentUse, choices_for, use_of
from etude.synth.privacy import PrivateTerms
from etude.text.stemming import stems

MAX_SIGNS = 1200
MIN_OTHERS = 300
MIN_FAMILIAR = 0.95
MIN_POINTS = 0.02
"""A sign that is worth less is left off a scorecard."""

# What a call counts for, as an example, by when the agent made it. To make it early gains nothing
# over making it in time, and more may be known by then.
MADE_NOW = 1.0
MADE_BEFORE_SPEAKING = 0.65
MADE_LATER = 0.5

# The prior standard deviation of a weight. There are many words, and each says little.
BASE_SPREAD = 5.0
ARGUMENTS_SPREAD = 1.0
OWN_TOOL_SPREAD = 2.0
OWN_NAME_SPREAD = 1.2
"""For a word of the tool's name."""
VALUE_SPREAD = 1.5
OTHER_SPREAD = 0.9
SPREADS = {
    "called": 0.3,
    "the user said": 0.12,
    "the user just said": 0.4,
    "the latest result shows": 0.6,
    "a result showed": 0.6,
}
"""By how a sign begins."""
FIXED_VALUE_FACTOR = 1.5

Matrix = NDArray[np.float32]
_ValueRow = tuple[str, frozenset[str], bool]
"""A task, the signs of a value that it might have passed, and whether it did."""
_FOLLOWING = re.compile(sign_of_following(r"(\S*)"))


class ReadLearner:
    """Learns from any subset of some tasks. What no subset changes is worked out once."""

    def __init__(self, decisions: Sequence[RecordedDecision], private: PrivateTerms) -> None:
        self._decisions, self._private = decisions, private
        self._candidates: dict[tuple[str, str, str], dict[RecordedDecision, list[Candidate]]] = {}
        tasks = tasks_with_each((decision.task, decision.point.signs) for decision in decisions)
        shared = filter(private.allows, impersonal(tasks))
        self._signs = sorted(shared, key=lambda s: (-len(tasks[s]), s))[:MAX_SIGNS]
        self._tasks_with = [tasks[sign] for sign in self._signs]
        self._matrix = _matrix([decision.point.signs for decision in decisions], self._signs)

    @cached_property
    def tools(self) -> list[str]:
        tasks = tasks_with_each(
            (decision.task, decision.next_reads) for decision in self._decisions
        )
        return sorted(tool for tool in tasks if len(tasks[tool]) >= MIN_TASKS_SHARING)

    def learn(self, tool: str, tasks: Collection[str]) -> Odds | None:
        """Return None if the arguments that the agent passed are nowhere to be found."""
        rows = [at for at in self._rows_for[tool] if self._decisions[at].task in tasks]
        calling = [self._decisions[at] for at in rows if tool in self._decisions[at].next_reads]
        arguments = {}
        for name, uses in self._uses[tool].items():
            found = choices_for([use for use in uses if use.task in tasks])
            choices = [choice for choice in found if self._private.allows_fixed(choice.value)]
            if not choices:
                return None
            if any(choice.origin.source != "omitted" for choice in choices):
                arguments[name] = tuple(self._scored_choices(tool, name, choices, calling))
        return self._scored_calls(tool, arguments, rows, tasks)

    def pipeline(self, tool: str, odds: Odds, least_chance: float) -> Pipeline:
        """Return the read, confined to situations of the kinds that the runs show.

        A read is not harmless: it can fetch another person's record. One that no run made twice is
        not made twice, and one with a fixed value stays under the instructions that it had.
        """
        calling = self._calling[tool]
        repeats = any(expr("called", tool) in decision.point.references for decision in calling)
        has_own_values = any(
            isinstance(choice.value, str) for some in odds.arguments.values() for choice in some
        )
        instructions = tuple(sorted({decision.instructions for decision in calling}))
        step = Step(
            name="read",
            tool=tool,
            when=True if repeats else negation(expr("called", tool)),
            odds=odds.model_copy(update={"least_chance": least_chance}),
        )
        confined = Preconditions(instructions=instructions if has_own_values else None)
        return Pipeline(steps=(step,), preconditions=confined)

    @cached_property
    def _calling(self) -> dict[str, list[RecordedDecision]]:
        found = defaultdict(list)
        for decision in self._decisions:
            for tool in {call.name for call in decision.ahead[0].calls}:
                found[tool].append(decision)
        return found

    @cached_property
    def _rows_for(self) -> dict[str, dict[int, float]]:
        """For each tool, the decisions to learn from, and how many each stands for.

        Those are all in runs that call it, and an even sample of the rest, so that time grows with
        the log and not with the log times its tools.
        """
        runs = defaultdict(set)
        for decision in self._decisions:
            for tool in decision.next_reads:
                runs[tool].add(id(decision.episode))
        found = {}
        for tool in self.tools:
            calls_it = [id(decision.episode) in runs[tool] for decision in self._decisions]
            own = [at for at, calls in enumerate(calls_it) if calls]
            others = [at for at, calls in enumerate(calls_it) if not calls]
            kept = random.Random(0).sample(others, min(len(others), max(MIN_OTHERS, len(own))))
            stands_for = len(others) / max(len(kept), 1)
            found[tool] = dict.fromkeys(own, 1.0) | dict.fromkeys(sorted(kept), stands_for)
        return found

    @cached_property
    def _uses(self) -> dict[str, dict[str, list[ArgumentUse]]]:
        """By tool and argument, each value that the agent passed."""
        made = defaultdict(list)
        for decision in self._decisions:
            for call in decision.ahead[0].calls:
                made[call.name].append((decision, call.arguments))
        return {
            tool: {
                name: [use_of(given.get(name, OMITTED), d) for d, given in made[tool]]
                for name in dict.fromkeys(name for _, given in made[tool] for name in given)
            }
            for tool in self.tools
        }

    def _candidates_of(
        self, tool: str, name: str, choice: Choice, decisions: Sequence[RecordedDecision]
    ) -> list[list[Candidate]]:
        """Return for each decision the values that one origin offers for an argument."""
        known = self._candidates.setdefault((tool, name, repr((choice.origin, choice.value))), {})
        for decision in decisions:
            if decision not in known:
                known[decision] = candidates(tool, name, choice, decision.point)
        return [known[decision] for decision in decisions]

    def _scored_choices(
        self, tool: str, name: str, choices: Sequence[Choice], calling: Sequence[RecordedDecision]
    ) -> Iterator[Choice]:
        """Yield each choice with the first model: the odds that its value is the one to pass."""
        passed = [
            {
                key_of(call.arguments.get(name, OMITTED))
                for call in decision.later_reads
                if call.name == tool
            }
            for decision in calling
        ]
        for choice in choices:
            found = self._candidates_of(tool, name, choice, calling)
            rows = [
                (decision.task, candidate.signs, candidate.key in keys)
                for decision, some, keys in zip(calling, found, passed, strict=True)
                for candidate in some
            ]
            if rows:
                odds, after = self._scorecard_of_values(rows), self._words_before(choice, rows)
                yield choice.model_copy(update={"odds": odds, "after": after})

    def _words_before(self, choice: Choice, rows: Sequence[_ValueRow]) -> tuple[str, ...]:
        """Return the words that came before a number of the user's, if nearly all had one of a few.

        A bare number may be anything, which no scorecard learns from runs that had no other.
        """
        if choice.origin.source != "user" or not is_a_number(choice.origin.form):
            return ()
        passed = [
            (task, {found[1] for sign in signs if (found := _FOLLOWING.fullmatch(sign))})
            for task, signs, was_passed in rows
            if was_passed
        ]
        tasks = tasks_with_each(passed)
        shared = {word for word in tasks if len(tasks[word]) >= MIN_TASKS_SHARING}
        shared = set(filter(self._private.allows, shared))
        # Each example is measured as a new one would be, without its own vote for its word.
        elsewhere = {word for word in shared if len(tasks[word]) > MIN_TASKS_SHARING}
        familiar = sum(not elsewhere.isdisjoint(own) for _, own in passed)
        return tuple(sorted(shared)) if familiar >= MIN_FAMILIAR * len(passed) else ()

    def _scorecard_of_values(self, rows: Sequence[_ValueRow]) -> Scorecard:
        """Return the logistic regression of "it was passed" on the signs of each value."""
        labels = np.array([label for *_, label in rows], float)
        tasks = tasks_with_each((task, signs) for task, signs, _ in rows if 0 < labels.mean() < 1)
        signs = sorted(filter(self._private.allows, impersonal(tasks)))
        matrix = _matrix([own for _, own, _ in rows], signs).astype(float)
        of_conversation = set(self._signs)
        spreads = [
            FIXED_VALUE_FACTOR * _spread(sign) if sign in of_conversation else VALUE_SPREAD
            for sign in signs
        ]
        base, *points = fit(
            lambda weights: np.asarray(weights[0] + matrix @ weights[1:]),
            lambda errors: np.concatenate([[errors.sum()], errors @ matrix]),
            labels,
            np.ones(len(labels)),
            np.array([BASE_SPREAD, *spreads]),
        )
        return _scorecard(base, signs, points, matrix.mean(axis=0))

    def _scored_calls(
        self,
        tool: str,
        arguments: dict[str, tuple[Choice, ...]],
        rows: list[int],
        tasks: Collection[str],
    ) -> Odds | None:
        """Return the second model, a logistic regression of whether the whole call is made."""
        calls = list(self._possible_calls(tool, arguments, rows))
        if not any(label for *_, label in calls):
            return None
        places, evidence, labels = (np.array(column, float) for column in zip(*calls, strict=True))
        counts = np.array([self._rows_for[tool][at] for at, *_ in calls])
        if not arguments:
            evidence *= 0
        used, owners = np.unique(places.astype(int), return_inverse=True)
        shared = [
            at
            for at, having in enumerate(self._tasks_with)
            if len(having.intersection(tasks)) >= MIN_TASKS_SHARING
        ]
        matrix, signs = self._matrix[used][:, shared], [self._signs[at] for at in shared]

        def scores(weights: Array) -> Array:
            of_points = matrix @ weights[2:].astype(np.float32)
            return np.asarray(weights[0] + weights[1] * evidence + of_points[owners])

        def totals(errors: Array) -> Array:
            of_points = np.bincount(owners, errors).astype(np.float32)
            return np.concatenate([[errors.sum(), errors @ evidence], of_points @ matrix])

        spreads = [BASE_SPREAD, ARGUMENTS_SPREAD, *(_spread_for(tool, sign) for sign in signs)]
        base, weight, *points = fit(scores, totals, labels, counts, np.array(spreads))
        when = _scorecard(base, signs, points, matrix.mean(axis=0))
        return Odds(when=when, arguments=arguments, argument_weight=round(max(weight, 0), 2))

    def _possible_calls(
        self, tool: str, arguments: dict[str, tuple[Choice, ...]], rows: list[int]
    ) -> Iterator[tuple[int, float, float]]:
        """Yield for each its decision's row, the log-odds of its arguments, and its label."""
        decisions = [self._decisions[at] for at in rows]
        found = {
            name: [
                (choice, self._candidates_of(tool, name, choice, decisions)) for choice in choices
            ]
            for name, choices in arguments.items()
        }
        for at, decision in enumerate(decisions):
            chances = {n: ranked([(c, some[at]) for c, some in found[n]]) for n in found}
            if not all(chances.values()):
                continue
            now = [call.arguments for call in decision.ahead[0].calls if call.name == tool]
            later = [call.arguments for call in decision.later_reads if call.name == tool]
            for given, score in whole_calls(tool, chances, decision.point):
                if given in now:
                    yield rows[at], score, MADE_NOW
                elif given in decision.next_reads.get(tool, ()):
                    yield rows[at], score, MADE_BEFORE_SPEAKING
                else:
                    yield rows[at], score, MADE_LATER if given in later else 0


def _scorecard(
    base: float, signs: Sequence[str], points: Sequence[float], shares: Iterable[float]
) -> Scorecard:
    """Return the strongest signs first. What the weak ones add on average goes into the base."""
    kept = {}
    for sign, worth, share in zip(signs, points, shares, strict=True):
        if abs(worth) >= MIN_POINTS:
            kept[sign] = round(float(worth), 2)
        else:
            base += worth * share
    strongest = sorted(kept, key=lambda sign: (-abs(kept[sign]), sign))
    return Scorecard(base=round(float(base), 2), signs={sign: kept[sign] for sign in strongest})


def _spread_for(tool: str, sign: str) -> float:
    if sign.startswith("the user") and sign.rpartition(" ")[2] in stems(tool):
        return OWN_NAME_SPREAD
    return OWN_TOOL_SPREAD if tool in sign else _spread(sign)


def _spread(sign: str) -> float:
    return next((SPREADS[start] for start in SPREADS if sign.startswith(start)), OTHER_SPREAD)


def _matrix(rows: Sequence[frozenset[str]], signs: Sequence[str]) -> Matrix:
    places = {sign: at for at, sign in enumerate(signs)}
    matrix = np.zeros((len(rows), len(signs)), np.float32)
    for row, present in zip(matrix, rows, strict=True):
        row[[places[sign] for sign in places.keys() & present]] = 1
    return matrix
