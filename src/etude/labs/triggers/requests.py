"""Requests for which a skill should be recalled, and requests for which it should not."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NoReturn

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from etude.episodes.episode import Scope
from etude.episodes.files import reading_text
from etude.episodes.records import Scanner
from etude.errors import EtudeError
from etude.lifecycle.approval import REFACTORING
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.skills.body import Phrase
from etude.skills.front_matter import parse_front_matter
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE
from etude.store.transaction import Transaction
from etude.text.tokens import words

MAX_FROM_EPISODES = 60  # for one skill
MAX_SHOWN = 4_000  # characters of a skill, to a model

RequestOrigin = Literal["file", "episodes", "model"]


@dataclass(frozen=True)
class TriggerRequest:
    text: str
    fits: bool
    origin: RequestOrigin
    scope: Scope = field(default_factory=dict)
    episode: str | None = None

    @cached_property
    def mark(self) -> str:
        """The same for requests that differ only in their numbers, which are no fresh test."""
        plain = " ".join(word for word in words(self.text) if not word.isdigit())
        return hashlib.sha256(plain.encode(errors="replace")).hexdigest()


class _Line(BaseModel):
    request: Phrase = Field(validation_alias=AliasChoices("request", "query"))
    should_trigger: bool = True
    skill: Phrase | None = None


class Written(BaseModel):
    fitting: list[Phrase] = Field(min_length=1, max_length=30)
    unfitting: list[Phrase] = Field(max_length=30)


def from_file(path: Path, default: str | None) -> dict[str, list[TriggerRequest]]:
    """Return a file's requests by skill. `default` is the skill of a record that names none."""
    try:
        with reading_text(path.expanduser(), lambda _: None) as read:
            entries = list(Scanner(read, _refuse))
        if not entries:
            _refuse(1, "it holds no request")
        found = defaultdict(list)
        for entry in entries:
            try:
                line = _Line.model_validate(entry.value)
            except ValidationError as error:
                first = error.errors()[0]
                _refuse(entry.line, ": ".join(map(str, (*first["loc"], first["msg"]))))
            if not (name := line.skill or default):
                _refuse(entry.line, "it names no skill, and the command names no single one")
            found[name].append(TriggerRequest(line.request, line.should_trigger, "file"))
    except EtudeError as error:
        example = '{"skill": "refund-order", "request": "I want my money back"}'
        raise EtudeError(f"{path}: {error}. Each record should be like {example}.") from None
    return dict(found)


def _refuse(line: int, cause: str) -> NoReturn:
    raise EtudeError(f"line {line}: {cause}")


def from_episodes(db: Transaction) -> dict[str, list[TriggerRequest]]:
    """Return, by skill, the successful tasks that it came from or was used in, newest first.

    A workflow or a shared fragment may serve only a part of a task, so those get none.
    """
    found: defaultdict[str, dict[str, TriggerRequest]] = defaultdict(dict)
    for name, id, task, scope in db.episodes.served_tasks(not_by=REFACTORING):
        if task.strip() and len(found[name]) < MAX_FROM_EPISODES:
            request = TriggerRequest(task, True, "episodes", scope, id)
            found[name].setdefault(request.mark, request)
    return {name: list(requests.values()) for name, requests in found.items()}


def from_a_model(models: Models, skill: Skill, sources: frozenset[str]) -> list[TriggerRequest]:
    """Ask for requests, or raise ModelError. The description is withheld, lest it be repeated."""
    data = {"skill": instructions(skill)}
    reply = models.ask(Question("requests", "learner", data, Written, sources=sources))
    kinds = (reply.fitting, True), (reply.unfitting, False)
    return [TriggerRequest(text, fits, "model") for texts, fits in kinds for text in texts]


def instructions(skill: Skill) -> str:
    return parse_front_matter(skill.files[MAIN_FILE], skill.name).body.strip()[:MAX_SHOWN]


def distinct(*groups: Iterable[TriggerRequest]) -> list[TriggerRequest]:
    """Return the requests without repeats. The earlier one's label counts."""
    found: dict[str, TriggerRequest] = {}
    for group in groups:
        for request in group:
            found.setdefault(request.mark, request)
    return list(found.values())


def halves(requests: Sequence[TriggerRequest]) -> tuple[list[TriggerRequest], list[TriggerRequest]]:
    """Return those that the proposer sees, and those that test it, whatever their order."""
    kinds: Mapping[bool, list[TriggerRequest]] = {
        fits: sorted((r for r in requests if r.fits == fits), key=lambda r: r.mark)
        for fits in (True, False)
    }
    return kinds[True][::2] + kinds[False][::2], kinds[True][1::2] + kinds[False][1::2]
