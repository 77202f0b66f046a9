"""A task with its steps, each an action and an observation."""

import re
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.transcript import Transcript
from etude.episodes.values import (
    Malformed,
    Record,
    at,
    first,
    list_of,
    record_of,
    text_of,
    usage_of,
)
from etude.episodes.written_calls import action_of
from etude.text import lexicon

TASK_KEYS = ("task", "instruction", "question", "goal", "problem", "query", "prompt", "input")
REFUSAL = lexicon.regex("failures.refused_action", re.IGNORECASE)


def _steps_of(run: Record) -> Any:
    return first(run, "steps", "trajectory")


def _recognises(run: Record) -> bool:
    steps = _steps_of(run)
    return isinstance(steps, list) and any(at(step, "action") is not None for step in steps)


def _read(run: Record, log: Log) -> list[Episode]:
    if _steps_of(run) is None:
        raise Malformed("it has no `steps`")
    transcript = Transcript()
    if task := text_of(first(run, *TASK_KEYS)):
        transcript.add("user", task)
    for number, step in enumerate(list_of(_steps_of(run), "`steps`"), 1):
        step = record_of(step, f"step {number}")
        observation = first(step, "observation", "obs", "result")
        thought = text_of(step.get("thought"))
        if step.get("action"):
            name, arguments = action_of(step["action"])
            turn = transcript.add("assistant", thought, usage_of(step.get("usage")))
            call = transcript.call(turn, name, arguments or step.get("action_input"))
            if observation is not None:
                call.settle(observation, True if REFUSAL.match(text_of(observation)) else None)
        elif observation is not None:
            transcript.add("system", text_of(observation))
        elif thought:
            transcript.add("assistant", thought)
    return log.episodes(transcript, facts_of(run))


STEPS = RunFormat("steps", _recognises, _read)
