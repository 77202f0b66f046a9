"""The outputs that people adopted or rejected, and trying their requests again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from etude.episodes.episode import Episode
from etude.llm.errors import BadReply, ModelError
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.skills.skill import Skill
from etude.store.feedback import Feedback
from etude.store.transaction import Transaction
from etude.verify.paired import Stop, Trial

NEWEST = 200  # cases that are loaded
MAX_SHOWN = 20
MAX_TRIED = 30
HELD_OUT = 3  # one in so many rejections
MAX_TEXT = 2000  # characters of a note or a reply, in a prompt


class Redone(BaseModel):
    reply: str


class RetryRuling(BaseModel):
    reason: str
    adopted: bool


@dataclass(frozen=True)
class FeedbackCase:
    feedback: Feedback
    episode: Episode | None

    @cached_property
    def task(self) -> str:
        return request_key(self.episode.task if self.episode else self.feedback.note)

    @cached_property
    def place(self) -> int | None:
        """Of the reply that is tried again: the first, since later ones answer the person's own."""
        turns = self.episode.turns if self.episode else ()
        asked = next((at for at, turn in enumerate(turns) if turn.role == "user"), len(turns))
        replies = (at for at, t in enumerate(turns) if t.role == "assistant" and not t.calls)
        return next((at for at in replies if at > asked), None)

    def __str__(self) -> str:
        return self.episode.task if self.episode else self.feedback.note


def request_key(request: str) -> str:
    """Return a digest that is equal for the same request, and sorts regardless of meaning."""
    return hashlib.sha256(ascii(request.casefold().split()).encode()).hexdigest()


def cases_of(db: Transaction, skill: Skill) -> list[FeedbackCase]:
    """Return the latest word on each task that this version served. A bare "no" tells nothing."""
    found: dict[str, FeedbackCase] = {}
    for given in db.feedback.by_skill(skill.name).get(skill.name, [])[-NEWEST:]:
        is_settled = given.adopted is not None and given.said_by != "agent"
        if given.version == skill.version and is_settled and (given.episode or given.note):
            case = FeedbackCase(
                given, next(db.episodes.load([given.episode] if given.episode else []), None)
            )
            found[case.task] = case
    return [found[task] for task in sorted(found)]


def split(cases: Sequence[FeedbackCase]) -> tuple[list[FeedbackCase], list[FeedbackCase]]:
    """Return the rejections to show to the proposer, and the cases to test its edit on."""
    rejected = [case for case in cases if not case.feedback.adopted]
    kept_back = {c.task for c in [c for c in rejected if c.place is not None][::HELD_OUT]}
    shown = [case for case in rejected if case.task not in kept_back][:MAX_SHOWN]
    unseen = [c for c in cases if c.place is not None and all(c is not s for s in shown)]
    return shown, unseen[:MAX_TRIED]


def replaying(models: Models, new: str, old: str) -> Trial:
    """Return a trial: the agent's model writes the reply again, and the judge rules on it.

    Its calls stay as they were recorded. The judge is not told which text was followed.
    """

    def trial(case: FeedbackCase, with_edit: bool) -> bool:
        assert case.episode and case.place is not None
        turns, note = case.episode.turns, case.feedback.note
        so_far = transcript(Episode(turns=turns[: case.place]), models.prompt_tokens)
        sequel = (turn.text for turn in turns[case.place :] if turn.role == "user")
        data = {"skill": new if with_edit else old, "conversation": so_far}
        try:
            reply = models.ask(Question("redo", "agent", data, Redone, max_tokens=1000)).reply
            data = {
                "request": so_far,
                "earlier_reply": turns[case.place].text[:MAX_TEXT],
                "decision": "adopted" if case.feedback.adopted else "rejected",
                "note": (note or next(sequel, ""))[:MAX_TEXT],
                "new_reply": reply,
            }
            return models.ask(
                Question("acceptable", "judge", data, RetryRuling, max_tokens=200)
            ).adopted
        except BadReply:
            raise
        except ModelError as error:
            raise Stop(str(error)) from None

    return trial
