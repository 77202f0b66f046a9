"""Counting once what a log holds several times: a run's copies, its stages, and its forks."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from etude.episodes.episode import Episode


@dataclass(frozen=True)
class DistinctRuns:
    episodes: list[Episode]
    repeats: int
    """How many more were a copy or an earlier stage of one of those."""
    is_cut: bool
    """Whether the log had more."""


def distinct_runs(episodes: Iterable[Episode], limit: int) -> DistinctRuns:
    """Return the first so many runs that the store would keep, each at its longest."""
    kept: dict[str, Episode] = {}
    passed, repeats = set[str](), 0
    for episode in episodes:
        *earlier, own = episode.prefix_ids()
        if own in kept and episode.success is not None:
            kept[own] = kept[own].model_copy(update={"success": episode.success})
        if own in kept or own in passed:
            repeats += 1
            continue
        for stage in kept.keys() & earlier:
            del kept[stage]
            repeats += 1
        if len(kept) == limit:
            return DistinctRuns(list(kept.values()), repeats, is_cut=True)
        kept[own] = episode
        passed.update(earlier)
    return DistinctRuns(list(kept.values()), repeats, is_cut=False)


class SharedHistory:
    """Finds where a run forks from those before it. The turns until then were paid for once.

    Two attempts at a task may begin alike and yet each be paid for. A fork differs from those in
    that it has the same ids of calls, or the same id of its conversation.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[bytes, str | None]] = set()

    def add(self, episode: Episode) -> int:
        """Take in a run, and return the place of its first turn that no earlier run had."""
        digest = hashlib.sha256(json.dumps(episode.scope, sort_keys=True).encode())
        start, has_called = 0, False
        for place, turn in enumerate(episode.turns):
            calls = [(call.id, call.key) for call in turn.calls]
            digest.update(json.dumps([turn.role, turn.text, calls]).encode())
            has_called = has_called or bool(calls)
            if turn.role == "assistant" and (has_called or episode.conversation):
                moment = digest.digest(), None if has_called else episode.conversation
                if moment in self._seen:
                    start = place + 1
                self._seen.add(moment)
            digest.update(json.dumps([call.result for call in turn.calls]).encode())
        return start
