"""A model's word on how an episode ended, where nobody else has given one."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from etude.episodes.episode import Episode
from etude.lifecycle.outcomes import set_models_outcome
from etude.llm.errors import BadReply, ModelError, NotAsked
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.llm.transcripts import transcript
from etude.progress import Progress
from etude.store.database import Store

OutcomeVerdict = Literal["success", "failure", "unsure"]


class OutcomeRuling(BaseModel):
    reason: str
    verdict: OutcomeVerdict


@dataclass
class Judging:
    verdicts: Counter[OutcomeVerdict] = field(default_factory=Counter)
    unusable: list[str] = field(default_factory=list)
    """For each episode that got no ruling, why."""
    not_asked: set[str] = field(default_factory=set)
    """The episodes that a dry run would have asked about."""
    waiting: int = 0


def judge(models: Models, episode: Episode) -> OutcomeRuling:
    """Return the model's ruling, or raise ModelError."""
    data = {"transcript": transcript(episode, models.prompt_tokens)}
    sources = frozenset({episode.id})
    return models.ask(
        Question("judge", "judge", data, OutcomeRuling, max_tokens=300, sources=sources)
    )


def judge_stored(store: Store, models: Models, progress: Progress) -> Judging:
    """Judge episodes newest first, storing each label at once so an interruption loses none."""
    ids = store.episodes.unjudged_ids()
    judging = Judging()
    for done, id in enumerate(ids):
        progress("Judging episodes", done, len(ids))
        with store.reading() as db:
            episode = next(db.episodes.load([id]), None)
        if episode is None or all(turn.role != "assistant" for turn in episode.turns):
            continue
        try:
            verdict = judge(models, episode).verdict
        except NotAsked:
            judging.not_asked.add(id)
        except BadReply as error:
            judging.unusable.append(str(error))
        except ModelError:
            judging.waiting = len(ids) - done
            break
        else:
            judging.verdicts[verdict] += 1
            if verdict != "unsure":
                with store.writing() as db:
                    set_models_outcome(db, id, verdict == "success")
    return judging
