"""Episodes from whatever a caller gives: paths, episodes, or the messages of one conversation."""

import os
import warnings
from collections.abc import Iterable, Iterator
from itertools import groupby

from pydantic import BaseModel

from etude.episodes.episode import Episode, Scope, ToolDefinition
from etude.episodes.log import describe_loss
from etude.episodes.openai_chat import transcript_of
from etude.episodes.reader import Location, ReadReport, stream_episodes
from etude.episodes.tool_definitions import tools_in
from etude.errors import EtudeError


def episodes_from(given: Location | Iterable[object], report: ReadReport) -> Iterator[Episode]:
    """Yield the episodes that are given, and those in the logs that are named, in order."""
    for group in groups_in(given):
        yield from stream_episodes([*group], report) if isinstance(group, list) else group


def groups_in(given: Location | Iterable[object]) -> Iterator[list[str] | Iterator[Episode]]:
    """Yield each run of consecutive paths as a list, and each run of episodes as an iterator."""
    items = [given] if isinstance(given, str | os.PathLike | Episode) else given
    for are_paths, group in groupby(items, lambda item: isinstance(item, str | os.PathLike)):
        if are_paths:
            yield [str(path) for path in group]
        else:
            yield map(_require_episode, group)


def _require_episode(item: object) -> Episode:
    if not isinstance(item, Episode):
        raise EtudeError(
            f"`learn` takes paths, or episodes from `read_episodes`, and was given a "
            f"{type(item).__name__}. To store chat messages, use `record`."
        )
    return item


def episode_from(
    messages: Iterable[object],
    success: bool | None,
    scope: Scope,
    conversation: str | None = None,
    tools: Iterable[object] | None = None,
) -> Episode:
    """Return one conversation's chat messages as an episode, or raise EtudeError."""
    transcript = transcript_of(messages)
    if not transcript.turns:
        raise EtudeError("There are no messages to record. Give the whole conversation.")
    if success not in (True, False, None):
        raise EtudeError(f"`success` must be True, False or None, and is {success!r}.")
    thread = None if conversation is None else str(conversation)
    transcript.offer(_definitions(tools or ()))
    if transcript.losses:
        warnings.warn(describe_loss(transcript.losses[0]), stacklevel=3)
    return Episode(
        turns=transcript.close(),
        success=success,
        scope=dict(scope),
        conversation=thread,
        tools=tuple(transcript.tools.values()),
        incomplete=bool(transcript.losses),
    )


def _definitions(tools: Iterable[object]) -> tuple[ToolDefinition, ...]:
    schemas = [tool.model_dump() if isinstance(tool, BaseModel) else tool for tool in tools]
    if not all(isinstance(schema, dict) for schema in schemas):
        raise EtudeError("`tools` must be the list of schemas that the model was given.")
    return tools_in({"tools": schemas})


def in_scope(episodes: Iterable[Episode], scope: Scope) -> Iterator[Episode]:
    """Yield the episodes with these labels added to their scope."""
    for episode in episodes:
        if scope:
            episode = episode.model_copy(update={"scope": {**episode.scope, **scope}})
        yield episode


def with_outcome(episodes: Iterable[Episode], success: bool) -> Iterator[Episode]:
    """Yield the episodes, with a person's verdict on those whose log gives no outcome."""
    for episode in episodes:
        if episode.success is None:
            episode = episode.model_copy(update={"success": success, "judged_by": "person"})
        yield episode
