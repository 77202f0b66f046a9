"""The calls that a read's odds make likely at a decision point."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

from etude.dsl.functions import CONVERTERS, OMITTED, Unsure, Value, as_text
from etude.episodes.episode import Call
from etude.runtime.decision_point import DecisionPoint, vocabulary
from etude.runtime.mentions import Mention
from etude.skills.odds import ArgumentOrigin, Choice, Odds, chance, log_odds, sign_of_following

MIN_ARGUMENTS_CHANCE = 0.1
MAX_ARGUMENTS_CHANCE = 0.98
MAX_CANDIDATES = 24
MAX_LABEL = 20

# Greater counts give the same sign as these. Stored scorecards hold the signs.
MAX_RIVALS_COUNTED = 5
MAX_PASSED_COUNTED = 3


class Candidate(NamedTuple):
    """A value that an argument might take, and the signs for and against it."""

    value: Value
    key: str
    signs: frozenset[str]


def likely_calls(tool: str, odds: Odds, point: DecisionPoint) -> list[tuple[Call, float]]:
    """Return the calls whose chance reaches the read's threshold, each with that chance.

    The chance is logistic in two log-odds: that the tool is called now, and that the arguments are
    right.
    """
    score, needed = odds.when.score(point.signs), log_odds(odds.least_chance)
    if score + odds.argument_weight * log_odds(MAX_ARGUMENTS_CHANCE) < needed:
        return []
    chances = {}
    for name, choices in odds.arguments.items():
        chances[name] = ranked(
            [(choice, candidates(tool, name, choice, point)) for choice in choices]
        )
        if not chances[name]:
            return []
    return [
        (Call(name=tool, arguments=given), chance(score + odds.argument_weight * arguments_score))
        for given, arguments_score in whole_calls(tool, chances, point)
        if score + odds.argument_weight * arguments_score >= needed
    ]


def ranked(found: Sequence[tuple[Choice, Sequence[Candidate]]]) -> list[tuple[float, Value]]:
    """Return an argument's values with their chances, likeliest first."""
    best: dict[str, tuple[float, Value]] = {}
    for choice, options in found:
        needed = set(map(sign_of_following, choice.after))
        for value, key, signs in options:
            if needed and needed.isdisjoint(signs):
                continue
            probability = chance(choice.odds.score(signs))
            if probability >= best.get(key, (MIN_ARGUMENTS_CHANCE,))[0]:
                best[key] = probability, value
    return sorted(best.values(), key=lambda pair: -pair[0])


def whole_calls(
    tool: str, chances: Mapping[str, Sequence[tuple[float, Value]]], point: DecisionPoint
) -> Iterator[tuple[dict[str, Value], float]]:
    """Yield the arguments of each call not yet made, with the log-odds that all are right."""
    open_arguments = sum(len(values) > 1 for values in chances.values())
    width = int(MAX_CANDIDATES ** (1 / max(open_arguments, 1)))
    made = [call.arguments for call in point.since_last_write if call.name == tool]
    for chosen in product(*(values[:width] for values in chances.values())):
        probability = math.prod(value_chance for value_chance, _ in chosen)
        if probability >= MIN_ARGUMENTS_CHANCE:
            given = zip(chances, (value for _, value in chosen), strict=True)
            arguments = {name: value for name, value in given if value is not OMITTED}
            if arguments not in made:
                yield arguments, log_odds(min(probability, MAX_ARGUMENTS_CHANCE))


def candidates(tool: str, name: str, choice: Choice, point: DecisionPoint) -> list[Candidate]:
    """Return the values that an argument may take from one origin, each with its signs."""
    origin = choice.origin
    is_constant = origin.source in ("fixed", "omitted")
    mentions = [] if is_constant else point.mentions(origin)
    if not mentions and not is_constant:
        return []
    passed = {key_of(c.arguments.get(name, OMITTED)) for c in point.calls if c.name == tool}
    if not mentions:
        value = choice.value if origin.source == "fixed" else OMITTED
        of_use = _signs_of_use(value, passed, point)
        return [Candidate(value, key_of(value), point.signs.union(of_use))]
    found: dict[str, tuple[Value, set[str]]] = {}
    for mention, age in mentions:
        if (value := written(mention.value, origin)) is None:
            continue
        if (key := key_of(value)) not in found:
            newness = "in the latest of them" if age == 0 else "in an earlier one"
            found[key] = value, {newness, *_signs_of_use(value, passed, point)}
        found[key][1].update(mention.around, _signs_of_record(mention, point))
    among = {
        "the only one" if len(found) == 1 else f"one of {min(len(found), MAX_RIVALS_COUNTED)} or so"
    }
    telling = {s for _, signs in found.values() for s in signs if s.startswith("the user names")}
    unused = next((key for key in found if key not in passed), None)
    for key, (_, signs) in found.items():
        signs |= among | {f"{sign}, but of another" for sign in telling - signs}
        if key == unused:
            signs.add("the first that is not yet passed")
    return [Candidate(value, key, frozenset(signs)) for key, (value, signs) in found.items()]


def written(value: Value, origin: ArgumentOrigin) -> Value:
    """Return a value as an argument from this origin has it, or None if it cannot be."""
    try:
        if origin.written != "as it is":
            value = CONVERTERS[origin.written](as_text(value))
        if origin.prefix or origin.suffix:
            return origin.prefix + as_text(value) + origin.suffix
    except Unsure:
        return None
    return value


def key_of(value: Value) -> str:
    """Return a text that is the same for equal values, such as 2 and 2.0."""
    if isinstance(value, str):
        return f'"{value}"'
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is OMITTED else json.dumps(value, sort_keys=True)


def _signs_of_use(value: Value, passed: set[str], point: DecisionPoint) -> Iterator[str]:
    yield f"values passed so far: {min(len(passed), MAX_PASSED_COUNTED)}"
    if key_of(value) in passed:
        yield "passed before"
    if value is OMITTED:
        return
    if any(value in call.arguments.values() for call in point.calls[-1:]):
        yield "passed in the last call"
    yield from _signs_of_naming("it", str(value), point)


def _signs_of_record(mention: Mention, point: DecisionPoint) -> Iterator[str]:
    for field, text in mention.record:
        if text != mention.value:
            yield from _signs_of_naming(f"its {field}", text, point)
            if len(text) < MAX_LABEL and not any(map(str.isdigit, text)):
                yield f"its {field}: {text}"


def _signs_of_naming(subject: str, text: str, point: DecisionPoint) -> Iterator[str]:
    own = vocabulary(text)
    if own and own <= point.words_said:
        yield f"the user names {subject}"
    if own and own <= point.words_just_said:
        yield f"the user names {subject} now"
    if own and own <= point.words_of_agent:
        yield f"the agent just named {subject}"
    if any(word.isalpha() for word in own & point.words_said):
        yield f"the user names part of {subject}"
