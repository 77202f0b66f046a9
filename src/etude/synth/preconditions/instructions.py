"""Telling apart the agents and policies in a scope, by what is fixed in their instructions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle, groupby, islice

from etude.episodes.episode import Episode
from etude.match.instructions import ANY, ANY_PLAIN, Sentence, instructions_in, sentences_of
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.preconditions.ranges import allowed_range
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.text.dates import today_in
from etude.text.values import CAPITALISED, to_number

MIN_AMOUNTS = 5
"""An amount that took fewer values, as a limit that moved once did, is part of the policy."""

_OF_THE_CLOCK = re.compile(rf"[\dT:.+/Z-]+|\d+(?:st|nd|rd|th|[ap]m)|{CAPITALISED}")


def instruction_templates(episodes: Sequence[Episode], tasks: Sequence[str]) -> list[str]:
    """Return each episode's instructions as a template, which is equal under one policy."""
    return templates_of([instructions_in(episode.turns) for episode in episodes], tasks)


def templates_of(texts: Sequence[str], tasks: Sequence[str]) -> list[str]:
    """Return each task's text as digests of its sentences, without what varied between tasks."""
    users = defaultdict(set)
    for text, task in zip(texts, tasks, strict=True):
        users[text].add(task)
    prompts = {text: sentences_of(text) for text in users}
    having: defaultdict[str, set[str]] = defaultdict(set)
    values: defaultdict[tuple[str, int], set[str]] = defaultdict(set)
    for text, sentences in prompts.items():
        seen: dict[str, int] = {}
        for sentence in sentences:
            having[sentence.skeleton] |= users[text]
            # Two sentences of one prompt may share a skeleton, and still neither varies.
            seen[sentence.skeleton] = times = seen.get(sentence.skeleton, 0) + 1
            for at, value in enumerate(sentence.values):
                values[f"{times} {sentence.skeleton}", at].add(value)
    fewest = min(MIN_TASKS_SHARING, len(set(tasks)))
    own = (s for prompt in prompts.values() for s in prompt if len(having[s.skeleton]) < fewest)
    wildcard = ANY_PLAIN if all(sentence.is_plain for sentence in own) else ANY

    def template(sentences: Sequence[Sentence]) -> str:
        entries, seen = [], defaultdict[str, int](int)
        for sentence in sentences:
            seen[sentence.skeleton] += 1
            key = f"{seen[sentence.skeleton]} {sentence.skeleton}"
            free = {
                at: ""
                if _tells_the_time(sentence, at)
                else _range_of(frozenset(values[key, at]), len(having[sentence.skeleton]))
                for at in range(len(sentence.values))
                if _varies(values[key, at], sentence, at)
            }
            entries.append(
                sentence.entry(free) if len(having[sentence.skeleton]) >= fewest else wildcard
            )
        return " ".join(
            e for entry, run in groupby(entries) for e in ([entry] if entry == wildcard else run)
        )

    templates = {text: template(sentences) for text, sentences in prompts.items()}
    return [templates[text] for text in texts]


@lru_cache(maxsize=256)
def _range_of(seen: frozenset[str], tasks: int) -> str:
    """Return the bounds of an amount that varied, such as an allowance, or else nothing."""
    numbers = [number for value in seen if (number := to_number(value)) is not None]
    if len(numbers) < len(seen) or len(seen) < MIN_SUPPORT:
        return ""
    # Each task counts once, since numbers that never repeat may be ids.
    repeats = list(islice(cycle(numbers), max(tasks - len(numbers), 0)))
    low, high = allowed_range(numbers + repeats) or (None, None)
    return "" if low is None or high is None else f"{low:.2f}..{high:.2f}".replace(".00", "")


def _varies(seen: set[str], sentence: Sentence, at: int) -> bool:
    if all(to_number(value) is not None for value in seen) and len(seen) < MIN_AMOUNTS:
        return _tells_the_time(sentence, at)
    return len(seen) > 1 or _tells_the_time(sentence, at)


def _tells_the_time(sentence: Sentence, at: int) -> bool:
    """Return whether a value is part of today's date, which is free even in one day's logs."""
    values = iter(sentence.values)
    text = re.sub("\0", lambda _: next(values, ""), sentence.skeleton)
    value = sentence.values[at]
    is_a_name = value[0].isupper() and not re.search(
        "day|^(?:Jan|Feb|Ma|Apr|Ju|Aug|Sep|Oct|Nov|Dec)", value
    )
    return today_in(text) is not None and bool(_OF_THE_CLOCK.fullmatch(value)) and not is_a_name
