"""An episode as a trajectory in Harbor's Agent Trajectory Interchange Format."""

from importlib.metadata import version
from typing import Any

from etude.episodes.episode import Episode, Turn


def atif_from(episode: Episode) -> dict[str, Any]:
    """Return the episode as an ATIF trajectory.

    ATIF refuses unknown keys, so outcome, scope and failure flags go under `extra`.
    """
    steps = [_step(number, turn) for number, turn in enumerate(episode.turns, 1)]
    metrics = [step["metrics"] for step in steps if "metrics" in step]
    totals = {}
    if metrics:
        for name in ("prompt_tokens", "completion_tokens"):
            totals[f"total_{name}"] = sum(counts[name] for counts in metrics)
    elsewhere = {"turns", "source", "tools"}
    facts = episode.model_dump(mode="json", exclude=elsewhere, exclude_defaults=True)
    agent: dict[str, Any] = {"name": "etude", "version": version("etude")}
    if episode.tools:
        functions = [tool.model_dump() for tool in episode.tools]
        agent["tool_definitions"] = [{"type": "function", "function": f} for f in functions]
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": episode.conversation or episode.id,
        "trajectory_id": episode.id,
        "agent": agent,
        "steps": steps,
        "final_metrics": {**totals, "total_steps": len(steps)},
        "extra": {"etude": facts},
    }


def _step(number: int, turn: Turn) -> dict[str, Any]:
    """Return a turn as an ATIF step, with its calls, results and token counts."""
    source = "agent" if turn.role == "assistant" else turn.role
    step: dict[str, Any] = {"step_id": number, "source": source, "message": turn.text}
    if source != "agent":
        return step
    step["llm_call_count"] = 0 if turn.by_etude else 1
    if turn.usage and not turn.by_etude:
        step["metrics"] = {
            "prompt_tokens": turn.usage.input_tokens,
            "completion_tokens": turn.usage.output_tokens,
        }
        if turn.usage.cached_tokens is not None:
            step["metrics"]["cached_tokens"] = turn.usage.cached_tokens
        if written := turn.usage.cache_write_tokens:
            step["metrics"]["extra"] = {"cache_creation_input_tokens": written}
    # A result names its call by id, so missing or repeated ids need stand-ins.
    has_unique_ids = len({call.id for call in turn.calls} - {""}) == len(turn.calls)
    calls, results = [], []
    for index, call in enumerate(turn.calls, 1):
        id = call.id if has_unique_ids else f"call_{number}_{index}"
        extra: dict[str, Any] = {"failed": call.failed}
        if not has_unique_ids:
            extra["id"] = call.id
        calls.append(
            {
                "tool_call_id": id,
                "function_name": call.name,
                "arguments": call.arguments,
                "extra": {"etude": extra},
            }
        )
        if call.result is not None:
            results.append({"source_call_id": id, "content": call.result})
    if calls:
        step["tool_calls"] = calls
    if results:
        step["observation"] = {"results": results}
    return step
