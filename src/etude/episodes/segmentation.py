"""Cutting a long conversation with a coding agent into one episode a task."""

import re
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.harness import split_injected
from etude.episodes.log import Log
from etude.episodes.transcript import Transcript
from etude.text import lexicon

MAX_FOLLOW_UP = 160  # bytes of UTF-8, which weigh Chinese and English about alike
MAX_ANSWER = 60

# These say nothing of their own: "ok" goes on with a task, and "ok, now add a README" starts one.
COURTESY = re.compile(rf"(?:[\W_]|{lexicon.pattern('replies.acknowledgement')})*+")
CONTINUATION = lexicon.regex("replies.continuation")
NEW_TASK = lexicon.regex("replies.new_task")
OPEN_QUESTION = lexicon.regex("replies.open_question")
INTERRUPTIONS = ("[Request interrupted by user", "<turn_aborted>")


class TaskSplitter:
    """Collects turns, and closes an episode when a person asks for something new."""

    def __init__(self, log: Log, facts: dict[str, Any] | None = None, cuts: bool = True) -> None:
        self.transcript = Transcript()
        self.facts = facts or {}
        self._log, self._cuts = log, cuts
        self._start: dict[str, Any] = {}
        self._finished: list[Episode] = []
        self._faults = log.faults

    def note(self, time: Any) -> None:
        """Remember where and when the current task began, if this is its first record."""
        if not self._start:
            self._start = {"source": self._log.source}
            if time is not None:
                self._start["started_at"] = time

    def hear(self, parts: list[str], time: Any) -> None:
        """Add a message in the user's name, first closing the episode if it starts a new task."""
        _, words = split_injected(parts)
        if words and self._cuts and self.transcript.last_reply and not self._is_follow_up(words):
            self.cut()
        self.note(time)
        self.transcript.say("user", *parts)

    def cut(self) -> None:
        """Close the current episode, and start an empty one."""
        facts = {**self.facts, **self._start, "in_session": True}
        if self._log.faults > self._faults:  # Any bad line may have held some of this task
            facts["incomplete"], self._faults = True, self._log.faults
        self._finished += self._log.episodes(self.transcript, facts)
        offered = self.transcript.tools.values()
        self.transcript, self._start = Transcript(), {}
        self.transcript.offer(offered)

    def take(self) -> list[Episode]:
        """Return the episodes that were closed since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def finish(self) -> list[Episode]:
        self.cut()
        return self.take()

    def _is_follow_up(self, words: str) -> bool:
        """Return whether a person's words go on with the current task, or answer the agent."""
        size = len(words.encode())
        last = self.transcript.turns[-1]
        if size > MAX_FOLLOW_UP:
            return False
        lowered = words.lower()
        rest = COURTESY.sub("", lowered, count=1)
        if not rest or CONTINUATION.match(rest) or last.text.startswith(INTERRUPTIONS):
            return True
        question = last.text.rstrip().lower() if last.role == "assistant" else ""
        was_asked = question.endswith(("?", "？")) and not OPEN_QUESTION.search(question[-50:])
        return was_asked and size <= MAX_ANSWER and not NEW_TASK.search(lowered)
