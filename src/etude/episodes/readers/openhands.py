"""OpenHands events, of the SDK (`kind`) and of the versions before it (`action`, `observation`)."""

from collections import Counter
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of, name_of
from etude.episodes.readers.format import EventFormat
from etude.episodes.segmentation import TaskSplitter
from etude.episodes.tool_definitions import tools_in
from etude.episodes.transcript import OpenCall, OpenTurn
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

NOT_CALLS = ("change_agent_state", "recall", "null", "condensation", "condensation_request")
SDK_FAILURES = ("UserRejectObservation", "AgentErrorEvent")


def _is_event(event: Any) -> bool:
    if str(at(event, "kind")).endswith(("Event", "Observation")):
        return True
    is_step = isinstance(at(event, "action") or at(event, "observation"), str)
    return is_step and at(event, "source") in ("user", "agent", "environment")


def _history_of(record: Record) -> list[Any]:
    """Return the events of a run that has its own record, as evaluations write."""
    history = first(record, "history", "events", "trajectory")
    if not isinstance(history, list):
        return []
    events = []
    for entry in history:
        events += entry if isinstance(entry, list) else [entry]  # Some come in pairs
    return events if any(map(_is_event, events[:5])) else []


class _Reader:
    def __init__(self, log: Log, facts: dict[str, Any] | None = None) -> None:
        self._log = log
        self._tasks = TaskSplitter(log, facts, cuts=facts is None)
        self._waiting: dict[str, OpenCall] = {}
        self._reply: tuple[Any, OpenTurn] | None = None
        self._spent: Counter[str] = Counter()

    def add(self, event: Record) -> list[Episode]:
        if history := _history_of(event):
            run = _Reader(self._log, facts_of(event, at(event, "test_result", "report")))
            for past in history:
                run._add_event(record_of(past, "an event"))
            return run.finish()
        if "history" in event:
            self._log.left_out["runs with no messages"] += 1
        self._add_event(event)
        return self._tasks.take()

    def finish(self) -> list[Episode]:
        return self._tasks.finish()

    def _add_event(self, event: Record) -> None:
        self._tasks.note(event.get("timestamp"))
        # Events do not name their conversation, so the first of them stands for it.
        opening = name_of(event.get("timestamp")) or name_of(event.get("id"))
        self._tasks.facts["conversation"] = self._tasks.facts.get("conversation") or opening
        if "kind" in event:
            self._add_sdk_event(event)
        elif "action" in event:
            self._add_action(event)
        elif event.get("observation") not in (None, "null", "agent_state_changed", "recall"):
            extras = event.get("extras")
            code = at(at(extras, "metadata") or extras, "exit_code")
            failed = event["observation"] in ("error", "user_rejected") or _failed_by_exit_code(
                code
            )
            result = at(extras, "formatted_output_and_error") or event.get("content")
            call_id = at(event, "tool_call_metadata", "tool_call_id")
            self._answer(event.get("cause"), call_id, result, failed)

    def _add_action(self, event: Record) -> None:
        action, args = event["action"], record_of(event.get("args") or {}, "`args`")
        origin = event.get("tool_call_metadata")
        response = at(origin, "model_response")
        if action == "message" and event.get("source") == "user":
            self._add_user_message(text_of(args.get("content")), event)
        elif action in ("system", "message"):
            is_reply = action == "message" and event.get("source") == "agent"
            text = text_of(args.get("content"))
            self._tasks.transcript.offer(tools_in(args))
            self._tasks.transcript.add("assistant" if is_reply else "system", text)
        elif event.get("source") == "agent" and action not in NOT_CALLS:
            turn = self._turn_of(at(response, "id"), args.get("thought"))
            turn.usage = usage_of(at(response, "usage"))
            id = at(origin, "tool_call_id")
            arguments = _original_arguments(response, id) or {
                k: v for k, v in args.items() if k != "thought"
            }
            self._call(turn, event, at(origin, "function_name") or action, arguments, id)

    def _add_sdk_event(self, event: Record) -> None:
        kind, transcript = event["kind"], self._tasks.transcript
        text = text_of(at(event, "llm_message", "content"))
        if kind == "SystemPromptEvent":
            transcript.add("system", text_of(event.get("system_prompt")))
            transcript.offer(tools_in(event))
        elif kind == "MessageEvent" and event.get("source") == "user":
            self._add_user_message(text, event)
        elif kind == "MessageEvent":
            transcript.add("assistant" if event.get("source") == "agent" else "system", text)
        elif kind == "ActionEvent":
            turn = self._turn_of(event.get("llm_response_id"), event.get("thought") or None)
            call, action = event.get("tool_call"), record_of(event.get("action") or {}, "`action`")
            arguments = at(call, "arguments") or at(call, "function", "arguments")
            arguments = arguments or {key: value for key, value in action.items() if key != "kind"}
            self._call(turn, event, event.get("tool_name"), arguments, event.get("tool_call_id"))
        elif kind == "ObservationEvent" or kind in SDK_FAILURES:
            observation = record_of(event.get("observation") or event, "`observation`")
            result = first(observation, "content", "output", "rejection_reason", "error")
            flagged = kind in SDK_FAILURES or bool(observation.get("is_error"))
            failed = flagged or _failed_by_exit_code(observation.get("exit_code"))
            self._answer(event.get("action_id"), event.get("tool_call_id"), result or "", failed)
        elif kind == "ConversationStateUpdateEvent":
            self._add_usage(at(event, "value", "usage_to_metrics"))
        elif first(event, "llm_message", "tool_name"):
            raise Malformed(f"it holds a message or a call, but its kind is {kind!r}")

    def _add_user_message(self, text: str, event: Record) -> None:
        self._reply, self._waiting = None, {}
        self._tasks.hear([text], event.get("timestamp"))

    def _turn_of(self, response: Any, thought: Any) -> OpenTurn:
        """Return the turn for a model's response, starting one if the response is new.

        Parallel calls are separate events that share the id of the model's response.
        """
        if not (response and self._reply and self._reply[0] == response):
            self._reply = response, self._tasks.transcript.add("assistant", text_of(thought))
        return self._reply[1]

    def _call(self, turn: OpenTurn, event: Record, name: Any, arguments: Any, id: Any) -> None:
        call = self._tasks.transcript.call(turn, name, arguments, id)
        self._waiting[str(event.get("id"))] = call

    def _answer(self, cause: Any, id: Any, result: Any, failed: bool | None) -> None:
        if cause is not None and (call := self._waiting.pop(str(cause), None)):
            call.settle(result, failed)
        elif id or cause is None:
            self._tasks.transcript.answer(id, result, failed)
        else:
            self._tasks.transcript.strays += 1

    def _add_usage(self, metrics: Any) -> None:
        """Charge the tokens spent since the last report to the latest reply.

        The SDK reports running totals for each model, apart from the replies.
        """
        if isinstance(metrics, dict) and self._tasks.transcript.last_reply:
            totals: Counter[str] = Counter()
            for model in metrics.values():
                used = usage_of(at(model, "accumulated_token_usage"))
                totals.update(used.model_dump(exclude_none=True) if used else {})
            more = {name: total - self._spent[name] for name, total in totals.items()}
            self._tasks.transcript.charge(usage_of(more))
            self._spent = totals


def _failed_by_exit_code(exit_code: Any) -> bool | None:
    """Return whether a command failed, or None if unknown. -1 means that it is still running."""
    return exit_code != 0 if isinstance(exit_code, int) and exit_code != -1 else None


def _original_arguments(response: Any, id: Any) -> Any:
    """Return the arguments as the model wrote them, before OpenHands made an action of them."""
    for choice in list_of(at(response, "choices"), "`choices`"):
        for call in list_of(at(choice, "message", "tool_calls"), "`tool_calls`"):
            if at(call, "id") == id:
                return at(call, "function", "arguments")
    return None


OPENHANDS = EventFormat("openhands", lambda r: _is_event(r) or bool(_history_of(r)), _Reader)
