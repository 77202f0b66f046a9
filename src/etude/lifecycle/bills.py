"""What a conversation's model turns were billed for, and what Etude changes in that bill.

A provider's prompt cache makes a token dear the first time that it is sent, and cheap after that.
A turn that Etude makes does not spare the first time: the model's next turn pays for it instead.
So what such a turn saves is one more reading of its prompt, and its output. A result that the
agent had no need of costs a first reading, and another in each later turn.

Where a log has no counts of cached tokens, every token that is sent again is taken to be cached.
That is what providers do by default or advise, and a turn then saves the least.
"""

import json
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise, takewhile

from etude.episodes.episode import Call, Episode, Turn, Usage
from etude.text.tokens import base_tokens

CACHE_BLOCK = 128
"""A cache holds whole blocks of up to this many tokens, so a full hit may fall short by one."""
FRAMING = 30  # tokens that a provider may put around a call and its result
MAX_UNSEEN_SHARE = 0.25
MAX_DENSITY = 4
"""A prompt that grew faster than this took in something else, such as a picture."""


@dataclass(frozen=True)
class Tokens:
    """Tokens by the rate at which they are billed. None is counted twice."""

    uncached: float = 0
    cached: float = 0
    written: float = 0
    """To the cache."""
    output: float = 0

    @property
    def input(self) -> float:
        return self.uncached + self.cached + self.written

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.uncached + other.uncached,
            self.cached + other.cached,
            self.written + other.written,
            self.output + other.output,
        )

    def __mul__(self, times: float) -> "Tokens":
        return Tokens(
            self.uncached * times, self.cached * times, self.written * times, self.output * times
        )

    def __sub__(self, other: "Tokens") -> "Tokens":
        return self + other * -1


@dataclass(frozen=True)
class BilledTurn:
    """One of the model's turns."""

    place: int
    """Among all the turns of its episode."""
    tokens: Tokens
    is_counted: bool
    """Whether the log gives its input and output."""
    is_cache_counted: bool
    is_hit: bool
    """Whether it found the whole of the previous prompt in the cache."""
    is_written: bool
    """Whether it paid to write the rest of its prompt there."""

    @property
    def first_reading(self) -> Tokens:
        """The rate of one token that the cache did not hold."""
        return Tokens(written=1) if self.is_written else Tokens(uncached=1)

    @property
    def later_reading(self) -> Tokens:
        """The rate of one token that the previous turn was sent too."""
        return Tokens(cached=1) if self.is_hit else self.first_reading


@dataclass(frozen=True)
class Bill:
    turns: Sequence[BilledTurn]
    prompts: Sequence[float]
    """The size of the prompt before each turn of the episode, whoever made that turn."""
    density: float
    """How many tokens the provider counted, for each that `tokens_of` estimates."""

    @property
    def is_counted(self) -> bool:
        return any(turn.is_counted for turn in self.turns)

    def turns_from(self, place: int) -> int:
        """Return how many turns the model made at this place or after it."""
        return len(self.turns) - self._index(place)

    def without(self, places: Collection[int]) -> "Bill":
        """Return the bill with only the other turns, to ask what those carry."""
        kept = [turn for turn in self.turns if turn.place not in places]
        return Bill(kept, self.prompts, self.density)

    def cached_share(self, place: int) -> float | None:
        """Return the share of the prompt at this place that a second reading finds cached.

        Two of the model's turns in a row show it, since the second one reads the first one's
        prompt again. Returns None if there are no two, or the log lacks their cached counts.
        """
        index = min(self._index(place), len(self.turns) - 2)
        if index < 0 or not self.turns[index + 1].is_cache_counted:
            return None
        first, second = self.turns[index], self.turns[index + 1]
        # If the cache expired between the two, the first still shows what it held.
        found = max(second.tokens.cached, first.tokens.cached if first.is_cache_counted else 0)
        sent = min(self.prompts[place], first.tokens.input)
        return min(found / sent, 1) if sent else None

    def skipped(self, place: int, output: float) -> Tokens:
        """Return what is saved if Etude makes the turn at this place."""
        share, prompt = self.cached_share(place), self.prompts[place]
        cached = prompt if share is None else prompt * share
        return Tokens(uncached=prompt - cached, cached=cached, output=output)

    def carried(self, tokens: float, place: int) -> Tokens:
        """Return the cost of estimated tokens that stay in each prompt from this place on."""
        index = self._index(place)
        if index == len(self.turns):
            return Tokens()
        later = self.readings_again(len(self.turns) - index - 1)
        readings = self.turns[index].first_reading + later
        return readings * (tokens * self.density)

    def readings_again(self, count: int) -> Tokens:
        """Return the cost of reading one token again in each of the last so many turns."""
        return self._readings_again[count]

    @cached_property
    def _readings_again(self) -> list[Tokens]:
        readings = (turn.later_reading for turn in reversed(self.turns))
        return list(accumulate(readings, initial=Tokens()))

    def _index(self, place: int) -> int:
        return bisect_left(self.turns, place, key=lambda turn: turn.place)


def bill_of(episode: Episode) -> Bill:
    """Return the bill by the log's counts and, where it has none, by the length of its text."""
    tools = sum(
        base_tokens(json.dumps(tool.model_dump(), ensure_ascii=False)) for tool in episode.tools
    )
    estimates = list(accumulate(map(_size, episode.turns), initial=tools))
    models = {place: turn for place, turn in enumerate(episode.turns) if _is_the_models(turn)}
    usages = {place: turn.usage for place, turn in models.items() if turn.usage}
    counts = {place: usage.input_tokens for place, usage in usages.items() if usage.input_tokens}
    prompts = _calibrated(estimates, counts)
    # Other conversations have left the tools and the instructions in the cache.
    opening = takewhile(lambda turn: turn.role == "system", episode.turns)
    previous, turns = prompts[len(list(opening))], []
    for place, turn in models.items():
        usage = usages[place] if place in counts else None
        turns.append(_billed(place, turn, usage, prompts[place], previous))
        previous = prompts[place]
    if _caches_only_the_opening(turns):
        turns = [replace(turn, is_hit=False, is_written=False) for turn in turns]
    return Bill(turns, prompts, _density(estimates, {place: usages[place] for place in counts}))


def tokens_of(call: Call) -> int:
    """Return an estimate of the tokens in a call and its result."""
    return tokens_asking(call) + base_tokens(call.result or "")


def tokens_asking(call: Call) -> int:
    return base_tokens(call.key)


def _is_the_models(turn: Turn) -> bool:
    return turn.role == "assistant" and not turn.by_etude


def _size(turn: Turn) -> int:
    return base_tokens(turn.text) + sum(map(tokens_of, turn.calls))


def _billed(
    place: int, turn: Turn, usage: Usage | None, prompt: float, previous: float
) -> BilledTurn:
    if usage and usage.cached_tokens is not None:
        cached = min(usage.cached_tokens, usage.input_tokens)
        written = min(usage.cache_write_tokens, usage.input_tokens - cached)
        tokens = Tokens(prompt - cached - written, cached, written, usage.output_tokens)
        is_hit = cached > 0 and cached + CACHE_BLOCK > previous
        is_written = written > 0 and tokens.uncached < CACHE_BLOCK
        return BilledTurn(
            place, tokens, True, is_cache_counted=True, is_hit=is_hit, is_written=is_written
        )
    said = base_tokens(turn.text) + sum(map(tokens_asking, turn.calls))
    repeated = min(previous, prompt)
    tokens = Tokens(0, repeated, prompt - repeated, usage.output_tokens if usage else said)
    return BilledTurn(
        place, tokens, bool(usage), is_cache_counted=False, is_hit=True, is_written=True
    )


def _caches_only_the_opening(turns: Sequence[BilledTurn]) -> bool:
    """Return whether the cache stayed the same size while the prompt outgrew it.

    Early turns of such a conversation look like hits, but whatever is added is never cached.
    """
    sizes = {turn.tokens.cached + turn.tokens.written for turn in turns}
    return len(sizes) == 1 and not all(turn.is_hit for turn in turns[1:])


def _calibrated(estimates: Sequence[int], counts: dict[int, int]) -> list[float]:
    """Return each prompt's size, by linear interpolation between those that the log counted."""
    prompts: list[float] = []
    last_estimate = last_count = 0
    for place, count in counts.items():
        slope = (count - last_count) / max(estimates[place] - last_estimate, 1)
        between = estimates[len(prompts) : place]
        prompts += [last_count + (estimate - last_estimate) * slope for estimate in between]
        prompts.append(count)
        last_estimate, last_count = estimates[place], count
    after = estimates[len(prompts) :]
    return prompts + [last_count + estimate - last_estimate for estimate in after]


def _density(estimates: Sequence[int], usages: dict[int, Usage]) -> float:
    """Return how much faster the counted prompts grew than their estimates, and at least 1.

    JSON and Chinese take more tokens than their length suggests. Only a prompt that grew mostly by
    results shows that: a small step is the framing of calls, and reasoning that the log leaves out.
    One that shrank was compacted.
    """
    counted = estimated = 0
    for before, after in pairwise(usages):
        growth = usages[after].input_tokens - usages[before].input_tokens
        estimate = estimates[after] - estimates[before]
        if growth > 0 and estimate * MAX_UNSEEN_SHARE >= usages[before].output_tokens + FRAMING:
            counted, estimated = counted + growth, estimated + estimate
    return min(max(counted / estimated, 1), MAX_DENSITY) if estimated else 1
