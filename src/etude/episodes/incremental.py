"""One episode from a conversation that is logged anew, history and all, at each model call."""

from etude.episodes.episode import Episode

MAX_OPEN = 200  # conversations that may be interleaved
MAX_HELD = 30_000_000
TURN_OVERHEAD = 500  # what a turn takes in memory besides its text


class GrowingEpisodes:
    """Holds recent episodes, and replaces each by a later one of which it is a prefix."""

    def __init__(self) -> None:
        self._open: dict[tuple[str | None, str], Episode] = {}
        self._taken: set[tuple[str | None, str]] = set()
        self._held = 0

    def add(self, episode: Episode) -> list[Episode]:
        """Take in an episode, and return those that can no longer be expected to grow."""
        *before, own = [(episode.conversation, id) for id in episode.prefix_ids()]
        if earlier := next((key for key in reversed(before) if key in self._open), None):
            episode = _merge_continuation(self._close(earlier), episode)
        closed = self._release(own) if own in self._open else []
        self._open[own] = episode
        self._held += _size(episode)
        while len(self._open) > MAX_OPEN or self._held > MAX_HELD:
            closed += self._release(next(iter(self._open)))
        return closed

    def finish(self) -> list[Episode]:
        return [episode for key in list(self._open) for episode in self._release(key)]

    def take_changed(self) -> list[Episode]:
        """Return the open episodes as they stand. None is returned again, unless it grows."""
        changed = [episode for key, episode in self._open.items() if key not in self._taken]
        self._taken = set(self._open)
        return changed

    def _release(self, key: tuple[str | None, str]) -> list[Episode]:
        """Close an episode, and return it unless `take_changed` already has."""
        was_taken, episode = key in self._taken, self._close(key)
        return [] if was_taken else [episode]

    def _close(self, key: tuple[str | None, str]) -> Episode:
        self._taken.discard(key)
        episode = self._open.pop(key)
        self._held -= _size(episode)
        return episode


def _merge_continuation(earlier: Episode, later: Episode) -> Episode:
    """Return the later episode, with the earlier one's start, token counts and marks of Etude's.

    A history has no token counts, and its client may have replaced the ids that mark Etude's calls.
    So each comes from the record that first held its turn.
    """
    turns = list(later.turns)
    for index, turn in enumerate(earlier.turns):
        if turn.usage and not turns[index].usage:
            turns[index] = turns[index].model_copy(update={"usage": turn.usage})
        if turn.by_etude and not turns[index].by_etude:
            pairs = zip(turns[index].calls, turn.calls, strict=True)
            calls = tuple(call.model_copy(update={"id": first.id}) for call, first in pairs)
            turns[index] = turns[index].model_copy(update={"calls": calls})
    start = {"source": earlier.source, "started_at": earlier.started_at}
    tools = {tool.name: tool for tool in (*earlier.tools, *later.tools)}
    return later.model_copy(update={"turns": tuple(turns), "tools": (*tools.values(),), **start})


def _size(episode: Episode) -> int:
    """Return an estimate of the memory that an episode takes, in characters."""
    text_size = sum(len(turn.text) + TURN_OVERHEAD for turn in episode.turns)
    return text_size + sum(len(call.result or "") + len(call.key) for call in episode.calls)
