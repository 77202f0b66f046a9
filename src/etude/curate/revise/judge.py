"""A judge's word on whether an output was adopted, where nobody said."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel

from etude.lifecycle.feedback import settle
from etude.llm.errors import BadReply
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.progress import Progress
from etude.store.database import Store

AdoptionVerdict = Literal["adopted", "rejected", "unsure"]


class AdoptionRuling(BaseModel):
    reason: str
    verdict: AdoptionVerdict


def label_unclear(store: Store, models: Models, progress: Progress) -> Counter[AdoptionVerdict]:
    """Have the judge label unclear feedback, storing as it goes so that an error loses none."""
    unclear = store.feedback.unclear()
    verdicts: Counter[AdoptionVerdict] = Counter()
    for done, feedback in enumerate(unclear):
        progress("Judging unclear feedback", done, len(unclear))
        with store.reading() as db:
            episode = next(db.episodes.load([feedback.episode] if feedback.episode else []), None)
        data = {"conversation": transcript(episode, models.prompt_tokens)} if episode else {}
        data |= {"note": feedback.note} if feedback.note else {}
        try:
            verdict = models.ask(
                Question("adopted", "judge", data, AdoptionRuling, max_tokens=200)
            ).verdict
        except BadReply:
            verdict = "unsure"
        verdicts[verdict] += 1
        with store.writing() as db:
            settle(db, feedback.id, None if verdict == "unsure" else verdict == "adopted", "judge")
    return verdicts
