"""Cutting a long conversation with a coding agent into one episode a task."""

import re
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.harness import split_injected
from etude.episodes.log import Log
from etude.episodes.metadata import parse_time
from etude.episodes.transcript import Transcript

MAX_FOLLOW_UP = 160  # bytes of UTF-8, which weigh Chinese and English about alike
MAX_ANSWER = 60

# These say nothing of their own: "ok" goes on with a task, and "ok, now add a README" starts one.
COURTESY = re.compile(
    r"""(?:[\W_]|(?:ok(?:ay)?|k|thanks?|thank\ you|thx|ty|great|good|nice|cool|perfect|fine|please
        |alright|all\ right|right|hm+|oh|so|well|now|lgtm|(?:looks|sounds)\ (?:good|great)
        |go|next|done|sorry|a\ lot|very\ much|to\ me)\b
      |好的?|行|嗯|谢谢|多谢|很好|不错|请|吧|了)*+""",
    re.VERBOSE,
)
CONTINUATION = re.compile(
    r"""(?:y|n|yes|yeah|yep|yup|sure|no|nope|agreed|approved|wait|actually|instead
        |continue|proceed|retry|again|carry\ on|keep\ going|try\ (?:it\ |that\ )?again
        |ahead(?!\ and\ (?!do\b))|for\ it|still|same\ error
        |(?:do|fix|try|ship|apply|undo|revert|run)\ (?:it|that|this|so|them|both)
          (?=\W*$|\ (?:again|please|now))
        |(?:that|it|this)(?:['’]s|\ is|\ was)?\ (?:still|not|wrong|fail\w+|did\w*|does\w*)
        |(?:on|stop|resume|(?:option\ )?[\da-d]|(?:that|it)\ work(?:s|ed)(?:\W+thanks)?
          |the\ (?:first|second|third|last|former|latter)(?:\ one)?)(?=\W*$)
      )\b
      |继续|不对|不是|不行|还是|再试|重试|同意|没问题|(?:是|对|可以|确认)(?:的|了|\W|$)""",
    re.VERBOSE,
)
OPEN_QUESTION = re.compile(r"\b(?:else|next|help)\b|还有|其他|帮")
INTERRUPTIONS = ("[Request interrupted by user", "<turn_aborted>")


class TaskSplitter:
    """Collects turns, and closes an episode when a person asks for something new."""

    def __init__(self, log: Log, facts: dict[str, Any] | None = None, cuts: bool = True) -> None:
        self.transcript = Transcript()
        self.facts = facts or {}
        self._log, self._cuts = log, cuts
        self._start: dict[str, Any] = {}
        self._finished: list[Episode] = []

    def note(self, time: Any) -> None:
        """Remember where and when the current task began, if this is its first record."""
        if not self._start:
            self._start = {"source": self._log.source}
            if moment := parse_time(time):
                self._start["started_at"] = moment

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
        self._finished += self._log.episodes(self.transcript, facts)
        self.transcript, self._start = Transcript(), {}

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
        return was_asked and size <= MAX_ANSWER and not re.search(r"\bnow\b|现在", lowered)
