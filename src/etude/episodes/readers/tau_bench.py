"""Results of τ-bench (`traj`) and of τ²-bench (`simulations`)."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of
from etude.episodes.readers.chat import read_conversation
from etude.episodes.readers.format import RunFormat
from etude.episodes.values import Malformed, Record, at, first, list_of


def _recognises(run: Record) -> bool:
    return isinstance(run.get("traj"), list) or ("reward_info" in run and "messages" in run)


def _read(run: Record, log: Log) -> list[Episode]:
    if (found := first(run, "traj", "messages")) is None:
        raise Malformed("it has no `traj` or `messages`")
    messages: list[Any] = []
    for message in list_of(found, "the trajectory"):
        messages += list_of(at(message, "tool_messages"), "`tool_messages`") or [message]
    if not messages:
        log.left_out["runs with no messages"] += 1
    of_agent = [_with_call_id(message) for message in messages if not _is_users_tool_use(message)]
    if len(of_agent) < len(messages):
        log.left_out["tool calls and results of the simulated user"] += len(messages) - len(
            of_agent
        )
    # With no user, the agent is handed the task's ticket in a prompt that is not logged.
    has_user = any(at(message, "role") == "user" for message in of_agent)
    if of_agent and not has_user and (ticket := at(run, "task", "ticket")):
        of_agent.insert(0, {"role": "user", "content": ticket})
    return read_conversation(of_agent, log, facts_of(run, at(run, "info", "task")))


def _is_users_tool_use(message: Any) -> bool:
    asks = at(message, "role") == "user" and at(message, "tool_calls")
    return bool(asks) or at(message, "requestor") == "user"


def _with_call_id(message: Any) -> Any:
    return {"tool_call_id": message["id"], **message} if at(message, "id") else message


TAU_BENCH = RunFormat("tau-bench", _recognises, _read)
