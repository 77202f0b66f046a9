"""Runs with a tree of goals, as ADaPT logs them: `problem`, `plans`, `trace` and `reward`.

`plans` is a walk of the tree: a line for each goal that was tried, and after a failed one, a line
with the steps that it was split into. `trace` holds the turns of the successful leaves alone,
leaving out those below a step that failed.
"""

import ast
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from etude.episodes.episode import MAX_GOAL_DEPTH, Episode, Goal
from etude.episodes.goals import successful_leaves
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of
from etude.episodes.readers.format import RunFormat
from etude.episodes.results import MAX_LITERAL
from etude.episodes.transcript import Transcript
from etude.episodes.values import Malformed, Record, at, list_of, text_of
from etude.episodes.written_calls import action_of
from etude.text.python import expression_in

LINE = re.compile(r"(.*) at depth (\d{1,4})(?:, success: (True|False)| and logic \w+)", re.DOTALL)
END_OF_LEAF = "\n>\n\n"
MAX_GROUP_DEPTH = 2  # levels of names above a run


class TraceLine(NamedTuple):
    text: str
    depth: int
    success: bool | None
    """None for a line of steps."""


def _runs(record: Any, name: str | None = None, levels: int = MAX_GROUP_DEPTH) -> Iterator[Record]:
    if isinstance(at(record, "plans"), list) and "problem" in record:
        yield {**record, "name": name}
    elif isinstance(record, dict) and levels:
        for key, value in record.items():
            yield from _runs(value, key, levels - 1)


def _read(record: Record, log: Log) -> list[Episode]:
    runs, episodes = list(_runs(record)), []
    if not runs:
        raise Malformed("it has no `problem` with `plans`")
    for run in runs:
        try:
            episodes += _episodes(run, log)
        except Malformed as error:
            log.fault(log.entry.line, f"{run['name']}: {error}" if run["name"] else str(error))
    return episodes


def _episodes(run: Record, log: Log) -> list[Episode]:
    lines = deque(map(_parse_line, list_of(run["plans"], "`plans`")))
    if not lines or lines[0].success is None:
        raise Malformed("`plans` does not start with the task's own goal")
    transcript, task = Transcript(), lines[0].text
    setting = text_of(run["problem"]).strip().removesuffix(task)
    if setting := f"{text_of(run.get('commands')).strip()}\n{setting}".strip():
        transcript.add("system", setting)
    transcript.add("user", task)
    root, facts = _parse_goal(lines, 1), facts_of(run)
    if lines:
        raise Malformed(f"in `plans`, {lines[0].text!r} is a step of no goal")
    traces = [trace for trace in text_of(run.get("trace")).split(END_OF_LEAF) if trace.strip()]
    leaves = [leaf for goal in root.children or [root] for leaf in successful_leaves(goal)]
    is_paired = len(traces) == len(leaves)
    trace_of_leaf = dict(zip(map(id, leaves), traces, strict=True)) if is_paired else {}
    root = _attach_turns(root, trace_of_leaf, transcript)
    if not is_paired:
        _add_trace(transcript, "\n> ".join(traces))
    if facts["success"] is not None:  # The agent's word for its own success does not count here
        root = root.model_copy(update={"status": "done" if facts["success"] else "failed"})
    return log.episodes(transcript, facts | {"goal": root})


def _parse_line(value: Any) -> TraceLine:
    if not (found := LINE.fullmatch(text_of(value).strip())):
        raise Malformed(f"in `plans`, {text_of(value)[:80]!r} gives no depth and outcome")
    return TraceLine(found[1].strip(), int(found[2]), found[3] == "True" if found[3] else None)


def _parse_goal(lines: deque[TraceLine], depth: int) -> Goal:
    """Return the goal that the lines start with, consuming them by recursive descent."""
    if depth >= MAX_GOAL_DEPTH:
        raise Malformed(f"its goals are nested {MAX_GOAL_DEPTH} levels deep or more")
    text, level, success = lines.popleft()
    if not (lines and lines[0].success is None and lines[0].depth > level):
        return Goal(text=text, status="done" if success else "failed")
    steps = _parse_steps(lines.popleft().text)
    tried: list[Goal] = []
    while lines and lines[0].depth > level and lines[0].success is not None:
        tried.append(_parse_goal(lines, depth + 1))
    skipped = [Goal(text=step, status="skipped") for step in steps[len(tried) :]]
    # Steps that are all needed stop at a failure, and alternatives stop at a success.
    is_done = bool(tried) and tried[-1].status == "done"
    return Goal(text=text, status="done" if is_done else "failed", children=(*tried, *skipped))


def _attach_turns(goal: Goal, traces: dict[int, str], transcript: Transcript) -> Goal:
    """Add a goal's turns to the transcript, and return the goal with their range.

    `traces` has the turns by the identity of each leaf.
    """
    if goal.children:
        steps = [child.text for child in goal.children]
        transcript.add("assistant", "\n- ".join([f"Plan for: {goal.text}", *steps]))
        children = tuple(_attach_turns(child, traces, transcript) for child in goal.children)
        return goal.model_copy(update={"children": children})
    start = len(transcript.turns)
    _add_trace(transcript, traces.get(id(goal), ""))
    end = len(transcript.turns)
    return goal.model_copy(update={"turns": (start, end) if end > start else None})


def _parse_steps(text: str) -> list[str]:
    try:
        steps = ast.literal_eval(expression_in(text[:MAX_LITERAL]))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        steps = None
    return [text_of(step).strip() for step in list_of(steps or text, "a plan's steps")]


def _add_trace(transcript: Transcript, trace: str) -> None:
    """Add the actions in a trace to the transcript.

    Each action follows a `>`, and what came of it is on the lines below.
    """
    thoughts = []
    for entry in trace.split("\n>"):
        action, _, result = entry.strip().partition("\n")
        if action.startswith("think:"):
            thoughts.append(action.removeprefix("think:").strip())
        elif action:
            turn = transcript.add("assistant", "\n".join(thoughts))
            transcript.call(turn, *action_of(action)).settle(result.strip())
            thoughts.clear()
    if thoughts:
        transcript.add("assistant", "\n".join(thoughts))


PLANS = RunFormat("plans", lambda record: any(_runs(record)), _read)
