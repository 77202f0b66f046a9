"""What a log says about a run besides its messages: outcome, task, user and time."""

import os
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath
from typing import Any

from etude.episodes.values import Malformed, Record, at, first, storable

HOLDERS = ("metadata", "info", "reward_info", "report", "extra", "request", "session")
VERDICTS = ("success", "resolved", "is_success", "succeeded", "passed", "is_correct", "outcome")
WORDS = {
    **dict.fromkeys(["true", "yes", "success", "succeeded", "pass", "passed", "resolved"], True),
    **dict.fromkeys(["false", "no", "failure", "failed", "fail", "unresolved", "error"], False),
}
TIMES = ("started_at", "start_time", "timestamp", "created_at", "created")


def facts_of(run: Record, *more: Any) -> dict[str, Any]:
    """Fields for an Episode, from a run's record or the objects that usually hold them."""
    places = [p for p in (run, *map(run.get, HOLDERS), *more) if isinstance(p, dict)]

    def find(*keys: str) -> Any:
        return next((v for place in places if (v := first(place, *keys)) is not None), None)

    verdict = find(*VERDICTS)
    task_id = name_of(find("task_id", "instance_id", "taskId")) or name_of(at(run, "task", "id"))
    scope = scope_of(find("user_id", "userId", "user", "safety_identifier"), find("cwd"))
    return {
        **outcome_of(find("reward") if verdict is None else verdict),
        "task_id": task_id,
        "scope": scope | _labels(run.get("scope")),
        "conversation": name_of(find("conversation_id", "session_id", "thread_id", "conversation")),
        "in_session": bool(find("cwd")),
        "started_at": moment_of(find(*TIMES)),
    }


def outcome_of(value: Any) -> dict[str, Any]:
    """Only a full reward is a success. One above 1 is on a scale that the log does not give."""
    text = str(value).strip().lower()
    try:
        success = abs(float(text) - 1) < 1e-6 if float(text) < 1 + 1e-6 else None
    except ValueError:
        success = WORDS.get(text)
    return {"success": success, "judged_by": None if success is None else "log"}


def name_of(value: Any) -> str | None:
    """An id as text. Data frames write 7 as 7.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return storable(str(value)) or None if type(value) in (str, int) else None


def scope_of(user: Any = None, cwd: Any = None) -> dict[str, str]:
    scope = {"user": name} if (name := name_of(user)) else {}
    if isinstance(cwd, str) and (cwd.startswith("/") or PureWindowsPath(cwd).is_absolute()):
        scope["project"] = project_label(storable(cwd))
    return scope


def project_label(path: str | os.PathLike[str]) -> str:
    """The `project` label of a working directory: one spelling for all that name it."""
    name = os.fspath(path)
    windows = PureWindowsPath(name)
    # Resolving a path from another system means nothing, and a share's would reach its host.
    if windows.is_absolute() and (os.name != "nt" or not windows.drive.endswith(":")):
        return str(windows)
    try:
        return storable(str(Path(name).expanduser().resolve()))
    except (OSError, ValueError, RuntimeError):
        return storable(name)


def moment_of(value: Any) -> datetime | None:
    """From ISO 8601, or time since 1970 in any unit. A time with no zone is taken as UTC."""
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value.strip())
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        seconds = float(value)
        unit = next((unit for unit in (1, 1e3, 1e6) if seconds / unit < 1e11), 1e9)
        return datetime.fromtimestamp(seconds / unit, UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        return None


def _labels(scope: Any) -> dict[str, str]:
    if not isinstance(scope, dict):
        return {}
    labels = {storable(key): name_of(value) for key, value in scope.items()}
    for key, value in scope.items():
        # Dropping the label would widen the run's scope.
        if labels[storable(key)] is None and value not in (None, ""):
            raise Malformed(f"the scope label {key!r} should be text or a whole number")
    return {key: label for key, label in labels.items() if label}
