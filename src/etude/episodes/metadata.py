"""What a log says about a run besides its messages: outcome, task, user and time."""

import os
from pathlib import Path, PureWindowsPath
from typing import Any

from etude.episodes.tool_definitions import tools_in
from etude.episodes.values import Malformed, Record, at, first
from etude.text.decoding import storable

METADATA_KEYS = ("metadata", "info", "reward_info", "report", "extra", "request", "session")
OUTCOME_KEYS = ("success", "resolved", "is_success", "succeeded", "passed", "is_correct", "outcome")
OUTCOME_WORDS = {
    **dict.fromkeys(["true", "yes", "success", "succeeded", "pass", "passed", "resolved"], True),
    **dict.fromkeys(["false", "no", "failure", "failed", "fail", "unresolved", "error"], False),
}
TIME_KEYS = ("started_at", "start_time", "timestamp", "created_at", "created", "createdAt")
REWARD_TOLERANCE = 1e-6


def facts_of(run: Record, *more: Any) -> dict[str, Any]:
    """Return facts for `Log.episodes`, from a run's record or the objects within it."""
    places = [
        place for place in (run, *map(run.get, METADATA_KEYS), *more) if isinstance(place, dict)
    ]

    def find(*keys: str) -> Any:
        for place in places:
            if (value := first(place, *keys)) is not None:
                return value
        return None

    verdict = find(*OUTCOME_KEYS)
    task_id = name_of(find("task_id", "instance_id", "taskId")) or name_of(at(run, "task", "id"))
    scope = scope_of(find("user_id", "userId", "user", "safety_identifier"), find("cwd"))
    return {
        **outcome_of(find("reward") if verdict is None else verdict),
        "task_id": task_id,
        "scope": scope | _scope_labels(run.get("scope")),
        "conversation": name_of(find("conversation_id", "session_id", "thread_id", "conversation")),
        "in_session": bool(find("cwd")),
        "started_at": find(*TIME_KEYS),
        "incomplete": run.get("incomplete") is True,
        "tools": tools_in(*places),
    }


def outcome_of(value: Any) -> dict[str, Any]:
    """Return an Episode's `success` and `judged_by`, from a reward or a word such as "passed".

    Only a full reward is a success. One above 1 is on a scale that the log does not give.
    """
    text = str(value).strip().lower()
    try:
        success = (
            abs(float(text) - 1) < REWARD_TOLERANCE if float(text) < 1 + REWARD_TOLERANCE else None
        )
    except ValueError:
        success = OUTCOME_WORDS.get(text)
    return {"success": success, "judged_by": None if success is None else "log"}


def name_of(value: Any) -> str | None:
    """Return an id as text, or None if it is no id. Data frames write 7 as 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) not in (str, int):
        return None
    return storable(str(value)) or None


def scope_of(user: Any = None, cwd: Any = None) -> dict[str, str]:
    """Return the scope labels for a user and a working directory, where they are usable."""
    scope = {"user": name} if (name := name_of(user)) else {}
    if isinstance(cwd, str) and (cwd.startswith("/") or PureWindowsPath(cwd).is_absolute()):
        scope["project"] = project_label(storable(cwd))
    return scope


def project_label(path: str | os.PathLike[str]) -> str:
    """Return the `project` label of a working directory: one spelling for all that name it."""
    name = os.fspath(path)
    windows = PureWindowsPath(name)
    # Resolving a path from another system means nothing, and a share's would reach its host.
    if windows.is_absolute() and (os.name != "nt" or not windows.drive.endswith(":")):
        return str(windows)
    try:
        return storable(str(Path(name).expanduser().resolve()))
    except (OSError, ValueError, RuntimeError):
        return storable(name)


def _scope_labels(scope: Any) -> dict[str, str]:
    """Return the labels in a run's own `scope`. Raises Malformed for one that is not a name."""
    if not isinstance(scope, dict):
        return {}
    labels = {}
    for key, value in scope.items():
        if label := name_of(value):
            labels[storable(key)] = label
        elif value not in (None, ""):  # Dropping the label would widen the run's scope
            raise Malformed(f"the scope label {key!r} should be text or a whole number")
    return labels
