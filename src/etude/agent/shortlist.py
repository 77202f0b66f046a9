"""The few pipelines that a request may paraphrase, likeliest first.

A paraphrase may share no word with its pipeline, so recall alone misses it. But it must hold
values of the same shapes.
"""

from collections.abc import Mapping, Sequence, Set

from etude.match.slots import slot_value
from etude.match.templates import Templates
from etude.runtime.runnable import Runnable
from etude.text.idioms import in_plain_words
from etude.text.requests import values_in
from etude.text.tokens import Token, tokenize, words

EXAMINED = 20
OFFERED = 4
MAX_TOKENS = 120


def nearest(
    text: str, templates: Mapping[Runnable, Templates], recalled: Sequence[str]
) -> list[Runnable]:
    """Return the pipelines in order of recall, and then of the words shared with the text."""
    said = {token.text for token in tokenize(text)}
    place = {name: at for at, name in enumerate(recalled)}

    def distance(skill: Runnable) -> tuple[int, int]:
        return place.get(skill.name, len(place)), -len(said & templates[skill].intents)

    return sorted(templates, key=distance)[:EXAMINED]


def shortlist(
    request: str, templates: Mapping[Runnable, Templates], recalled: Sequence[str]
) -> list[Runnable]:
    """Return those whose slots and the request's values pair up, fewest spare names first."""
    tokens = [token for token in tokenize(request) if token.text.isalnum()]
    if len(tokens) > MAX_TOKENS:
        return []
    values = {t for a, b in values_in(request) for t in tokens if a <= t.start < b}
    names = {token for token in tokens[1:] if request[token.start : token.end].istitle()}
    left_over: dict[Runnable, int] = {}
    near, said = nearest(request, templates, recalled), set(words(in_plain_words(request)))
    for skill in near:
        own = templates[skill]
        if any(_asks_for(templates[rival], own, said) for rival in near):
            continue
        fitting = {name: _fitting(request, tokens, own, name) for name in own.slots}
        explained = {t for t in tokens if t.text in own.follows}.union(*fitting.values())
        has_all = all(fitting[name] or not slot.required for name, slot in own.slots.items())
        # With no value to go by, only recall says that the two are related.
        if has_all and values <= explained and (skill.name in recalled or (values | names)):
            left_over[skill] = sum(len(name.text) > 1 for name in names - explained)
    return sorted(left_over, key=left_over.__getitem__)[:OFFERED]


def _asks_for(rival: Templates, instead_of: Templates, said: Set[str]) -> bool:
    """Return whether a request has all the keywords that set a rival apart, and none of ours.

    A weak model will agree that "refund" means "cancel".
    """
    theirs, ours = rival.keywords - instead_of.intents, instead_of.keywords - rival.intents
    return bool(theirs) and theirs <= said and ours.isdisjoint(said)


def _fitting(request: str, tokens: Sequence[Token], own: Templates, name: str) -> set[Token]:
    """Return the tokens that could be part of this slot's value."""
    slot, found = own.slots[name], set[Token]()
    for at, first in enumerate(tokens):
        start = len(request[: first.start].removesuffix(slot.prefix))
        longest = len(tokens) if slot.many or slot.is_prose else 6 * slot.longest
        for end in range(min(at + longest, len(tokens)), at, -1):
            if slot_value(slot, request, start, tokens[end - 1].end) is not None:
                found.update(tokens[at:end])
                break
    return found
