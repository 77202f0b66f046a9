"""Which episodes are worth a model's time."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from etude.episodes.episode import Episode
from etude.text.tokens import words

MIN_TASK_WORDS = 5
"""Many unlike conversations open with the same few words."""


def chosen(newest_first: Sequence[Episode], most: int) -> list[Episode]:
    """Return the newest of each kind in turn, listed oldest first so that the newest speak last.

    A new episode can only push an old one out, so learning online never reaches back.
    """
    seen: Counter[tuple[frozenset[str], bool | None]] = Counter()
    ranked = []
    for age, episode in enumerate(newest_first):
        kind = frozenset(call.name for call in episode.calls), episode.success
        seen[kind] += 1
        ranked.append((seen[kind], age))
    ages = sorted((age for _, age in islice(sorted(ranked), most)), reverse=True)
    return [newest_first[age] for age in ages]


def contrast_to(episode: Episode, newest_first: Sequence[Episode]) -> Episode | None:
    """Return another attempt at the same task, which ended the other way."""
    if episode.task_id is None and len(words(episode.task)) < MIN_TASK_WORDS:
        return None
    task = episode.task_id or episode.task
    return next(
        (
            other
            for other in newest_first
            if other.success is not episode.success
            and (other.task_id or other.task) == task
            and other.scope == episode.scope
        ),
        None,
    )
