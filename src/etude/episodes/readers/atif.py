"""Harbor's Agent Trajectory Interchange Format, including what Etude exports in it."""

from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from etude.episodes.episode import Episode, Goal, Judge, Usage
from etude.episodes.log import Log
from etude.episodes.messages import ROLES
from etude.episodes.metadata import facts_of, outcome_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.times import parse_time
from etude.episodes.tool_definitions import tools_in
from etude.episodes.transcript import OpenTurn, Transcript
from etude.episodes.values import (
    Malformed,
    Record,
    arguments_of,
    at,
    list_of,
    parse_if_json,
    record_of,
    text_of,
    usage_of,
)
from etude.text.decoding import decode_text

MAX_REWARD_FILE = 10_000


def _recognises(run: Record) -> bool:
    if str(run.get("schema_version")).startswith("ATIF"):
        return True
    steps = run.get("steps")
    return "agent" in run and isinstance(steps, list) and any(at(s, "step_id") for s in steps)


def _read(run: Record, log: Log) -> list[Episode]:
    """Return the episodes of a trajectory and of its subagents, breadth first."""
    facts = _facts(run)
    if facts["success"] is None:
        facts |= outcome_of(_trial_reward(log.path))
    episodes, waiting = [], [(run, facts)]
    while waiting:
        run, facts = waiting.pop(0)
        episodes += log.episodes(_transcript(run, log), facts)
        shared = {name: facts[name] for name in ("scope", "conversation", "in_session")}
        for child in list_of(run.get("subagent_trajectories"), "`subagent_trajectories`"):
            child = record_of(child, "a subagent's trajectory")
            waiting.append((child, _facts(child) | shared))
    return episodes


def _facts(run: Record) -> dict[str, Any]:
    """Return an Episode's fields, taken from `extra.etude` where Etude exported the run."""
    if isinstance(exported := at(run, "extra", "etude"), dict):
        facts = facts_of(exported) | {"started_at": parse_time(exported.get("started_at"))}
        facts["in_session"] = exported.get("in_session") is True
        if facts["success"] is not None and exported.get("judged_by") != "log":
            judge = exported.get("judged_by")
            facts["judged_by"] = judge if judge in get_args(Judge) else None
        goal = arguments_of(exported.get("goal") or None)  # which makes its text storable
        try:
            return facts | {"goal": Goal.model_validate(goal) if goal else None}
        except ValidationError as error:
            raise Malformed(f"its `goal` is not valid: {error.errors()[0]['msg']}") from None
    steps = list_of(run.get("steps"), "`steps`")
    start = {"timestamp": at(steps[0], "timestamp")} if steps else None
    return facts_of(run, at(run, "final_metrics", "extra"), start)


def _transcript(run: Record, log: Log) -> Transcript:
    if run.get("steps") is None:
        raise Malformed("it has no `steps`")
    transcript = Transcript()
    transcript.offer(tools_in(run.get("agent")))
    is_own = at(run, "extra", "etude") is not None
    for number, step in enumerate(list_of(run["steps"], "`steps`"), 1):
        step = record_of(step, f"step {number}")
        role, text = ROLES.get(str(step.get("source"))), text_of(step.get("message"))
        if role is None:
            raise Malformed(f"the source of step {number} is not system, user or agent")
        if step.get("is_copied_context") and role == "assistant":
            log.left_out["steps copied from an earlier trajectory"] += 1
        elif role == "assistant":
            _add_action(transcript, transcript.add(role, text, _usage(step)), step)
        elif is_own:
            transcript.add(role, text)
        else:
            transcript.say(role, text)
    if not any(turn.usage for turn in transcript.turns):
        read = at(run, "final_metrics", "total_prompt_tokens")
        written = at(run, "final_metrics", "total_completion_tokens")
        cached = at(run, "final_metrics", "total_cached_tokens")
        transcript.charge(usage_of({"input": read, "output": written, "cached_tokens": cached}))
    return transcript


def _usage(step: Record) -> Usage | None:
    """Return a step's token counts. ATIF has no field for writes to the cache."""
    metrics = step.get("metrics")
    if written := at(metrics, "extra", "cache_creation_input_tokens"):
        return usage_of({**step["metrics"], "cache_write_tokens": written})
    return usage_of(metrics)


def _add_action(transcript: Transcript, turn: OpenTurn, step: Record) -> None:
    calls = [record_of(call, "a call") for call in list_of(step.get("tool_calls"), "`tool_calls`")]
    for call in calls:
        transcript.call(turn, *map(call.get, ("function_name", "arguments", "tool_call_id")))
    for result in list_of(at(step, "observation", "results"), "`observation.results`"):
        result = record_of(result, "a result")
        if calls:
            failed = True if at(result, "extra", "is_error") else None
            transcript.answer(result.get("source_call_id"), result.get("content"), failed)
        elif text := text_of(result.get("content")):
            transcript.add("system", text)
    for added, call in zip(turn.calls, calls, strict=True):
        if isinstance(exported := at(call, "extra", "etude"), dict):
            added.failed, added.id = (
                exported.get("failed") is True,
                text_of(exported.get("id", added.id)),
            )


def _trial_reward(trajectory: Path) -> Any:
    """Return the reward of the trial that this trajectory belongs to, if there is one.

    A Harbor trial keeps agent/trajectory.json, and its reward in verifier/.
    """
    path = trajectory.absolute()
    if path.parts[-2:] != ("agent", "trajectory.json"):
        return None
    for name in ("reward.json", "reward.txt"):
        file = path.parents[1] / "verifier" / name
        if file.is_file() and file.stat().st_size < MAX_REWARD_FILE:
            reward = parse_if_json(decode_text(file.read_bytes(), errors="replace"))
            return at(reward, "reward") if isinstance(reward, dict) else reward
    return None


ATIF = RunFormat("atif", _recognises, _read)
