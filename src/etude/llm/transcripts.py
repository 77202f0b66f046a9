"""An episode as plain text that fits a prompt."""

import json
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from etude.episodes.episode import Episode
from etude.text.lexicon import sounds_like_a_read
from etude.text.tokens import counted, estimate_tokens

MIN_RESULT = 160  # characters
MIN_TEXT = 400
LAST_STEPS = 3

T = TypeVar("T")


@dataclass(frozen=True)
class _Step:
    """A message, or a call with its result."""

    label: str
    text: str
    result_label: str = ""
    result: str = ""
    worth: int = 0

    def lines(self, text_length: int, result_length: int) -> str:
        length = result_length if self.label == "System" else text_length
        said = f"{self.label}: {_cut(self.text, length)}"
        if self.result_label:
            said += f"\n{self.result_label}: {_cut(self.result, result_length)}"
        return said


def transcript(episode: Episode, tokens: int) -> str:
    """Return what was said and done, in at most `tokens`, and never the recorded outcome.

    Long results are cut first, then long messages, and then steps are left out: reads before errors
    and writes, the middle before the ends, and the task and the last steps last of all.
    """
    steps = list(_steps(episode))
    longest = 4 * tokens  # No more characters than this can fit
    order = _by_worth(steps)[:tokens]

    def told(count: int, text_length: int, result_length: int) -> str:
        return _joined(steps, sorted(order[:count]), text_length, result_length)

    def most(least: int, limit: int, tell: Callable[[int], str]) -> str | None:
        return longest_fitting(tell, limit, lambda text: _fits(text, tokens), least)

    everything, ends = len(order), min(len(order), 2)
    if _fits(whole := told(everything, longest, longest), tokens):
        return whole
    return (
        most(MIN_RESULT, longest, partial(told, everything, longest))
        or most(MIN_TEXT, longest, lambda size: told(everything, size, MIN_RESULT))
        or most(ends, everything, lambda count: told(count, MIN_TEXT, MIN_RESULT))
        or most(1, MIN_TEXT, lambda size: told(ends, size, size))
        or ""
    )


def shortened(text: str, tokens: int) -> str:
    """Return both ends of a text, in at most `tokens`."""
    longest = min(len(text), 4 * tokens)
    return longest_fitting(partial(_cut, text), longest, lambda cut: _fits(cut, tokens)) or ""


def longest_fitting(
    make: Callable[[int], T], longest: int, fits: Callable[[T], bool], shortest: int = 0
) -> T | None:
    """Return what `make` gives for the greatest length that fits, found by binary search."""
    lengths = range(shortest, max(shortest, longest) + 1)
    if fits(whole := make(lengths[-1])):
        return whole
    fitting = bisect_left(lengths, True, key=lambda length: not fits(make(length)))
    return make(lengths[fitting - 1]) if fitting else None


def _steps(episode: Episode) -> Iterator[_Step]:
    for turn in episode.turns:
        if turn.text.strip():
            worth = {"system": 0, "assistant": 1, "user": 3}[turn.role]
            yield _Step(turn.role.capitalize(), turn.text.strip(), worth=worth)
        for call in turn.calls:
            asked = f"{call.name}({json.dumps(call.arguments, ensure_ascii=False)})"
            result = "(none came)" if call.result is None else call.result.strip()
            worth = 2 if call.failed or not sounds_like_a_read(call.name) else 1
            yield _Step("Call", asked, "Error" if call.failed else "Result", result, worth)


def _by_worth(steps: Sequence[_Step]) -> list[int]:
    """Return the steps' positions, starting with the one that is kept longest."""
    task = next((at for at, step in enumerate(steps) if step.label == "User"), 0)

    def rank(at: int) -> tuple[bool, int, int, int]:
        from_end = len(steps) - 1 - at
        return at != task, min(from_end, LAST_STEPS), -steps[at].worth, min(from_end, 2 * at)

    return sorted(range(len(steps)), key=rank)


def _joined(steps: Sequence[_Step], kept: Sequence[int], *lengths: int) -> str:
    lines, previous = [], -1
    for at in kept:
        if at > previous + 1:
            lines.append(f"[{counted(at - previous - 1, 'step')} left out]")
        lines.append(steps[at].lines(*lengths))
        previous = at
    return "\n".join(lines)


def _cut(text: str, length: int) -> str:
    """Return both ends. Later lines are indented, so that none can pass for another step."""
    if len(text) > length + 30:
        head, tail = text[: length - length // 3], text[len(text) - length // 3 :]
        text = f"{head}[… {len(text) - length:,} characters cut …]{tail}"
    return "\n  ".join(text.splitlines())


def _fits(text: str, tokens: int) -> bool:
    return len(text) <= 4 * tokens and estimate_tokens(text) <= tokens
