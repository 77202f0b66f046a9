"""Telling apart the agents and policies in a scope, by what is fixed in their instructions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, groupby, islice

from etude.episodes.episode import Episode
from etude.match.instructions import (
    ANY,
    ANY_PLAIN,
    FULL_NAME,
    Sentence,
    instructions_in,
    sentences_of,
)
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.preconditions.ranges import allowed_range
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.text.dates import today_in
from etude.text.values import CAPITALISED, to_number

MIN_VALUES = 5
"""An amount that took fewer, as a limit that moved once did, is part of the policy. So are fewer
bare words, such as "Guest", where other prompts have a full name or an id."""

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
    places: dict[tuple[str, int], _Place] = {}
    for text, sentences in prompts.items():
        seen: dict[str, int] = {}
        for sentence in sentences:
            having[sentence.skeleton] |= users[text]
            # Two sentences of one prompt may share a skeleton, and still neither varies.
            seen[sentence.skeleton] = times = seen.get(sentence.skeleton, 0) + 1
            for at, value in enumerate(sentence.values):
                place = _Place(having[sentence.skeleton])
                places.setdefault((f"{times} {sentence.skeleton}", at), place).values.add(value)
    fewest = min(MIN_TASKS_SHARING, len(set(tasks)))
    own = (s for prompt in prompts.values() for s in prompt if len(having[s.skeleton]) < fewest)
    wildcard = ANY_PLAIN if all(sentence.is_plain for sentence in own) else ANY

    def template(sentences: Sequence[Sentence]) -> str:
        entries, seen = [], defaultdict[str, int](int)
        for sentence in sentences:
            seen[sentence.skeleton] += 1
            key = f"{seen[sentence.skeleton]} {sentence.skeleton}"
            bounds = (places[key, at].bounds(sentence, at) for at in range(len(sentence.values)))
            free = {at: own for at, own in enumerate(bounds) if own is not None}
            entries.append(
                sentence.entry(free) if len(having[sentence.skeleton]) >= fewest else wildcard
            )
        return " ".join(
            e for entry, run in groupby(entries) for e in ([entry] if entry == wildcard else run)
        )

    templates = {text: template(sentences) for text, sentences in prompts.items()}
    return [templates[text] for text in texts]


@dataclass
class _Place:
    """One name or number of a sentence, in all the prompts that have the sentence."""

    tasks: set[str]
    values: set[str] = field(default_factory=set)

    def bounds(self, sentence: Sentence, at: int) -> str | None:
        """Return what may stand here in this prompt: `""` for anything, None for just its value."""
        if _tells_the_time(sentence, at):
            return ""
        return self._bounds if sentence.values[at] in self._varied else None

    @cached_property
    def _varied(self) -> set[str]:
        full = {value for value in self.values if not value.isalpha()}
        if len(full) >= MIN_SUPPORT and len(self.values - full) < MIN_VALUES:
            return full
        are_amounts = all(to_number(value) is not None for value in self.values)
        return self.values if len(self.values) >= (MIN_VALUES if are_amounts else 2) else set()

    @cached_property
    def _bounds(self) -> str:
        if len(self._varied) < MIN_SUPPORT or any(map(str.isalpha, self._varied)):
            return ""
        numbers = [number for value in self._varied if (number := to_number(value)) is not None]
        if len(numbers) < len(self._varied):
            return FULL_NAME
        # Each task counts once, since numbers that never repeat may be ids.
        repeats = list(islice(cycle(numbers), max(len(self.tasks) - len(numbers), 0)))
        low, high = allowed_range(numbers + repeats) or (None, None)
        if low is None or high is None:
            return FULL_NAME
        return f"{low:.2f}..{high:.2f}".replace(".00", "")


def _tells_the_time(sentence: Sentence, at: int) -> bool:
    """Return whether a value is part of today's date, which is free even in one day's logs."""
    values = iter(sentence.values)
    text = re.sub("\0", lambda _: next(values, ""), sentence.skeleton)
    value = sentence.values[at]
    is_a_name = value[0].isupper() and not re.search(
        "day|^(?:Jan|Feb|Ma|Apr|Ju|Aug|Sep|Oct|Nov|Dec)", value
    )
    return today_in(text) is not None and bool(_OF_THE_CLOCK.fullmatch(value)) and not is_a_name
