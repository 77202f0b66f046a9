"""Episodes from whatever a caller gives: paths, episodes, or the messages of one conversation."""

import os
from collections.abc import Iterable, Iterator
from itertools import groupby

from etude.episodes.episode import Episode, Scope
from etude.episodes.openai_chat import turns_from
from etude.episodes.reader import Location, ReadReport, stream_episodes
from etude.errors import EtudeError


def episodes_from(given: Location | Iterable[object], report: ReadReport) -> Iterator[Episode]:
    for group in groups_in(given):
        yield from stream_episodes([*group], report) if isinstance(group, list) else group


def groups_in(given: Location | Iterable[object]) -> Iterator[list[str] | Iterator[Episode]]:
    """Each stretch of paths, and each of episodes."""
    items = [given] if isinstance(given, str | os.PathLike | Episode) else given
    for are_paths, group in groupby(items, lambda item: isinstance(item, str | os.PathLike)):
        if are_paths:
            yield [str(path) for path in group]
        else:
            yield map(_checked, group)


def _checked(item: object) -> Episode:
    if not isinstance(item, Episode):
        raise EtudeError(
            f"`learn` takes paths, or episodes from `read_episodes`, and was given a "
            f"{type(item).__name__}. To store chat messages, use `record`."
        )
    return item


def episode_from(
    messages: Iterable[object], success: bool | None, scope: Scope, conversation: str | None = None
) -> Episode:
    turns = turns_from(messages)
    if not turns:
        raise EtudeError("There are no messages to record. Give the whole conversation.")
    if success not in (True, False, None):
        raise EtudeError(f"`success` must be True, False or None, and is {success!r}.")
    thread = None if conversation is None else str(conversation)
    return Episode(turns=turns, success=success, scope=dict(scope), conversation=thread)


def in_scope(episodes: Iterable[Episode], scope: Scope) -> Iterator[Episode]:
    return (e.model_copy(update={"scope": {**e.scope, **scope}}) if scope else e for e in episodes)


def with_outcome(episodes: Iterable[Episode], success: bool) -> Iterator[Episode]:
    """A person vouches for the runs whose log gives no outcome. A recorded outcome stands."""
    word = {"success": success, "judged_by": "person"}
    return (e.model_copy(update=word) if e.success is None else e for e in episodes)
