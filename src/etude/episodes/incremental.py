"""One episode from a conversation that is logged anew, history and all, at each model call."""

from etude.episodes.episode import Episode

MAX_OPEN = 200  # conversations that may be interleaved
MAX_HELD = 30_000_000


class GrowingEpisodes:
    def __init__(self) -> None:
        self._open: dict[tuple[str | None, str], Episode] = {}
        self._taken: set[tuple[str | None, str]] = set()
        self._held = 0

    def add(self, episode: Episode) -> list[Episode]:
        """Takes in an episode, and returns those that can no longer be expected to grow."""
        *before, own = [(episode.conversation, id) for id in episode.prefix_ids()]
        if earlier := next((key for key in reversed(before) if key in self._open), None):
            episode = _continued(self._close(earlier), episode)
        closed = self._released(own) if own in self._open else []
        self._open[own] = episode
        self._held += _size(episode)
        while len(self._open) > MAX_OPEN or self._held > MAX_HELD:
            closed += self._released(next(iter(self._open)))
        return closed

    def finish(self) -> list[Episode]:
        return [episode for key in list(self._open) for episode in self._released(key)]

    def take_changed(self) -> list[Episode]:
        """The open episodes as they stand. None is returned again, unless it grows."""
        changed = [episode for key, episode in self._open.items() if key not in self._taken]
        self._taken = set(self._open)
        return changed

    def _released(self, key: tuple[str | None, str]) -> list[Episode]:
        was_taken, episode = key in self._taken, self._close(key)
        return [] if was_taken else [episode]

    def _close(self, key: tuple[str | None, str]) -> Episode:
        self._taken.discard(key)
        episode = self._open.pop(key)
        self._held -= _size(episode)
        return episode


def _continued(earlier: Episode, later: Episode) -> Episode:
    """A history has no token counts, so each comes from the record that first held its turn."""
    turns = list(later.turns)
    for index, turn in enumerate(earlier.turns):
        if turn.usage and not turns[index].usage:
            turns[index] = turns[index].model_copy(update={"usage": turn.usage})
    start = {"source": earlier.source, "started_at": earlier.started_at}
    return later.model_copy(update={"turns": tuple(turns), **start})


def _size(episode: Episode) -> int:
    said = sum(len(turn.text) + 500 for turn in episode.turns)
    return said + sum(len(call.result or "") + len(call.key) for call in episode.calls)
