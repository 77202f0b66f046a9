"""Other descriptions for a skill, from the requests that it is missed or wrongly recalled for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel

from etude.episodes.episode import Episode
from etude.labs.triggers.requests import TriggerRequest, instructions
from etude.learn.recorded import values_left
from etude.learn.variables import NAME
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.recall.terms import terms
from etude.skills.body import Phrase
from etude.skills.front_matter import parse_front_matter, render
from etude.skills.inert import inert
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE, MAX_LENGTHS
from etude.text import lexicon
from etude.text.lexicon import is_content
from etude.text.tokens import has_han, words

MAX_PHRASE = 4  # words, or Chinese characters
SIZES = (1, 2, 4, 8)  # how many phrases are tried
SHOWN, MAX_SHOWN = 8, 300  # requests of each kind to a model, and characters of each


class Described(BaseModel):
    description: Phrase


def with_phrases(
    skill: Skill,
    seen: Sequence[TriggerRequest],
    missed: Sequence[TriggerRequest],
    runs: Sequence[Episode],
) -> list[str]:
    """Return the description, extended by phrases of its missed requests that no other has.

    Those that recur come first. One that does not may be private, so no episode gives such a one.
    """
    own = Counter(phrase for request in seen if request.fits for phrase in _phrases(request.text))
    foreign = {phrase for request in seen if not request.fits for phrase in _phrases(request.text)}
    wanted = Counter(phrase for request in missed for phrase in _phrases(request.text))
    public = {phrase for r in missed if not r.episode for phrase in _phrases(r.text)}
    known, chosen = set(terms(f"{skill.name} {skill.description}")), list[str]()
    for phrase in sorted(wanted, key=lambda p: (-own[p], -wanted[p], -len(p), p)):
        is_new = not terms(phrase).keys() <= known and phrase not in foreign
        if is_new and (own[phrase] > 1 or phrase in public) and not values_left(phrase, runs):
            chosen.append(phrase)
            known.update(terms(phrase))
    stem = skill.description.rstrip().rstrip(".。")
    wording = lexicon.phrases_like(stem)
    form, comma = wording["also_for"], wording["comma"]
    texts = (form.format(stem, comma.join(chosen[:size])) for size in SIZES if chosen)
    return [text for text in dict.fromkeys(texts) if len(text) <= MAX_LENGTHS["description"]]


def by_a_model(
    models: Models,
    skill: Skill,
    seen: Sequence[TriggerRequest],
    wrong: Sequence[TriggerRequest],
    runs: Sequence[Episode],
    sources: frozenset[str],
) -> str:
    """Return a model's description, or raise ModelError."""

    def check(reply: Described) -> str | None:
        if len(reply.description) > MAX_LENGTHS["description"]:
            return f"it is longer than {MAX_LENGTHS['description']:,} characters"
        left = [v for v in values_left(reply.description, runs) if v not in skill.description]
        return f"leave out these values of one request: {', '.join(left)}" if left else None

    kinds = {
        "found_rightly": [request for request in seen if request.fits and request not in wrong],
        "missed": [request for request in wrong if request.fits],
        "found_wrongly": [request for request in wrong if not request.fits],
    }
    data: dict[str, object] = {"description": skill.description, "skill": instructions(skill)}
    data |= {name: [r.text[:MAX_SHOWN] for r in own[:SHOWN]] for name, own in kinds.items() if own}
    sources |= {request.episode for request in seen if request.episode}
    reply = models.ask(Question("describe", "learner", data, Described, check, sources=sources))
    return " ".join(reply.description.split())


def described(skill: Skill, description: str) -> Skill:
    document = parse_front_matter(skill.files[MAIN_FILE], skill.name)
    description = inert(description)
    fields = {"name": skill.name, **document.fields, "description": description}
    main = render(fields, document.body)
    return replace(skill, description=description, files={**skill.files, MAIN_FILE: main})


def _phrases(text: str) -> set[str]:
    """Return its phrases, without numbers or capitalised names, which belong to one request."""
    names = {word for name in NAME.finditer(text) if name.start() for word in words(name[0])}
    parts, found = words(text), set()
    for start, first in enumerate(parts):
        for end in range(start + 1 + has_han(first), min(start + MAX_PHRASE, len(parts)) + 1):
            run = parts[start:end]
            is_plain = all(word.isalpha() and word not in names for word in run)
            if is_plain and is_content(first) and is_content(run[-1]):
                found.add(("" if all(map(has_han, run)) else " ").join(run))
    return found
