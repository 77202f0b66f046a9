"""The samples of an Inspect log, from its JSON or from its `.eval` archive."""

from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.metadata import facts_of, name_of, outcome_of
from etude.episodes.readers.chat import read_conversation, replies_in
from etude.episodes.readers.format import RunFormat
from etude.episodes.tool_definitions import tools_in
from etude.episodes.values import Malformed, Record, at, list_of, record_of, text_of
from etude.serialisation import digest

ATTACHMENT = "attachment://"
GRADES = {"C": True, "I": False, "P": False, "N": False}  # correct, incorrect, partial, no answer


def _recognises(sample: Record) -> bool:
    return {"id", "epoch", "input", "messages"} <= sample.keys()


def _read(sample: Record, log: Log) -> list[Episode]:
    if sample.get("messages") is None:
        raise Malformed("it has no `messages`")
    attachments = record_of(sample.get("attachments") or {}, "`attachments`")
    calls = [e for e in list_of(sample.get("events"), "`events`") if at(e, "event") == "model"]
    usages = {
        str(at(reply, "id")): at(call, "output", "usage")
        for call in calls
        for reply in replies_in(call.get("output"))
        if at(reply, "id")
    }
    messages = [
        {"usage": usages.get(str(at(message, "id"))), **record_of(message, "a message")}
        for message in _attached(list_of(sample["messages"], "`messages`"), attachments)
    ]
    # A sample's metadata is the dataset's, and says nothing of this run.
    facts = facts_of({"started_at": sample.get("started_at")}) | _outcome(sample.get("scores"))
    # Every task numbers its samples from 1.
    facts["task_id"] = f"{name_of(sample.get('id'))}-{digest(text_of(sample.get('input')))[:8]}"
    facts["tools"] = tools_in(
        *({"tools": _attached(c.get("tools"), attachments)} for c in calls[:1])
    )
    return read_conversation(messages, log, facts)


def _attached(value: Any, attachments: Record) -> Any:
    """Return the value with each attachment's text in place of its link."""
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(ATTACHMENT):
        if (key := value.removeprefix(ATTACHMENT)) not in attachments:
            raise Malformed(f"the text of {value:.60} is not among its `attachments`")
        return attachments[key]
    return value


def _outcome(scores: Any) -> dict[str, Any]:
    """Return a failure if any scorer gives one, and a success if all do."""
    values = [at(score, "value") for score in scores.values()] if isinstance(scores, dict) else []
    verdicts = {outcome_of(GRADES.get(str(value), value))["success"] for value in values}
    if False in verdicts:
        return outcome_of(False)
    return outcome_of(True if verdicts == {True} else None)


INSPECT = RunFormat("inspect", _recognises, _read)
