"""An episode as a row of the database. Nothing here does I/O.

An episode's id is that of its redacted form. It is also known by its *marks*: the ids that it had
at each moment before redaction.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from etude.episodes.episode import Episode, Judge, scope_key
from etude.episodes.redaction import Redactor
from etude.serialisation import compressed, digest
from etude.text.search import distinct_words

WHOLE = "="
"""Starts the mark of a whole episode. Any episode that passes through that moment extends it."""
DIGESTS = 32  # characters of `alike`, before the standing


class EpisodeRow(NamedTuple):
    """An episode that is redacted and compressed, ready to be stored."""

    id: str
    marks: list[str]
    success: bool | None
    judged_by: Judge | None
    columns: dict[str, Any]
    findings: dict[str, Any]
    """Its `tools` and `incomplete`, where set. Another copy of the same run may lack them."""

    @classmethod
    def of(cls, raw: Episode, at: float, redactor: Redactor) -> "EpisodeRow":
        marks = raw.prefix_ids()
        episode = redactor.episode(raw)
        judged_by = raw.judged_by or (None if raw.success is None else "log")
        id = marks[-1] if episode is raw else episode.id
        columns = columns_of(episode)
        columns["conversation"] = raw.conversation and digest(raw.conversation)
        columns["stored_at"] = at
        columns["moment"] = at if raw.started_at is None else columns["started_at"]
        return cls(id, marks, raw.success, judged_by, columns, findings_of(episode))


def findings_of(episode: Episode) -> dict[str, Any]:
    """Return what another copy of the same run may lack."""
    found = {"tools": episode.tools, "incomplete": episode.incomplete}
    return {name: value for name, value in found.items() if value}


def epoch_seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def columns_of(episode: Episode) -> dict[str, Any]:
    # The standard library's JSON reads back whatever it wrote: NaN, half an emoji, any nesting.
    values = episode.model_dump(exclude_defaults=True, exclude={"success", "judged_by"})
    body = json.dumps(values, default=datetime.isoformat).encode()
    tools = json.dumps(sorted({call.name for call in episode.calls}))
    by_etude = {turn.by_etude for turn in episode.turns if turn.calls} == {True}
    return {
        "started_at": episode.started_at and epoch_seconds(episode.started_at),
        "task": episode.task,
        "words": searched_words(values.get("turns", ())),
        "scope": episode.scope,
        "tools": tools,
        "by_etude": by_etude,
        "alike": digest(scope_key(episode.scope))[:16] + digest(f"{tools} {by_etude}")[:16],
        "size": len(body),
        "body": compressed(body),
    }


def standing_of(success: bool | None, judged_by: Judge | None) -> str:
    """Return the letters for an outcome, which end the `alike` column."""
    letter = {True: "s", False: "f", None: "u"}[success]
    return f"{letter}m" if judged_by == "model" else letter


def with_standing(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"alike": row["alike"] + standing_of(row["success"], row["judged_by"])}


def searched_words(turns: Sequence[dict[str, Any]]) -> str:
    """Return the words that find an episode: its user's, and then its agent's and its calls'.

    It takes the turns as they are stored, so that a migration need not load whole episodes.
    """
    asked = [turn.get("text", "") for turn in turns if turn["role"] == "user"]
    answered = [turn.get("text", "") for turn in turns if turn["role"] == "assistant"]
    calls = [call for turn in turns for call in turn.get("calls", ())]
    given = [f"{call['name']} {list(call.get('arguments', {}).values())}" for call in calls]
    return distinct_words([*asked, *answered, *given])
