"""What a short reply stands for: "the first one" or "yes", after the agent's question."""

import re

from etude.text import lexicon
from etude.text.clauses import is_question, sentences, telling_words
from etude.text.stance import Clause, Stance, tagged
from etude.text.tokens import fold

MAX_OPTIONS = 6

_ITEM = re.compile(r"(?:^\s*[-*•]\s|(?:^|(?<=[\s:;,.]))\(?(?:\d|[a-f])[.)、](?!\d))\s*", re.M)
_OR = lexicon.regex("choices.alternative")
_SEPARATOR = re.compile(rf",?\s*(?:{_OR.pattern})|[,、]")
_OFFER = lexicon.regex("choices.offer")
_ALL = lexicon.regex("choices.all")
_NONE = lexicon.regex("choices.none")
_YES = re.compile(rf"^\W*(?:{lexicon.pattern('choices.yes')})")
_NO = re.compile(rf"^\W*(?:{lexicon.pattern('choices.no')})")
_PLACES = {
    int(place): re.compile(pattern) for place, pattern in lexicon.patterns("choice_places").items()
}


def options_in(asked: str) -> list[str]:
    """Return what the agent offered: the items of a list, or the alternatives of a sentence."""
    _, *items = _ITEM.split(fold(asked))
    if len(items) > 1:
        options = [next(iter(sentences(item)), "") for item in items]
    else:
        offers = [sentence for sentence in sentences(asked) if _OR.search(fold(sentence))]
        options = _SEPARATOR.split(_without_offer(offers[-1])) if offers else []
    options = [option.strip(" .?,;*") for option in options]
    return list(filter(telling_words, options))[:MAX_OPTIONS]


def meant_by(reply: str, asked: str) -> list[Clause]:
    """Return the agent's words that a reply takes up or turns down, as the user's own clauses."""
    said, options = fold(reply), options_in(asked)
    if len(options) < 2:
        questions = list(filter(is_question, sentences(asked)))
        options = [_without_offer(question).strip(" ?") for question in questions[-1:]]
        if not (_YES.match(said) or _NO.match(said)):
            return []
        taken = [] if _NO.match(said) else options
    elif _NONE.search(said):
        taken = []
    elif _ALL.search(said):
        taken = options
    else:
        taken = _picked(reply, options)
        if not taken:
            return []
    return [
        Clause(option, Stance.STATED if option in taken else Stance.DECLINED, option)
        for option in options
    ]


def _picked(reply: str, options: list[str]) -> list[str]:
    """Return the options that a reply names by their place. "Not the first" picks none."""
    wanted = [
        part
        for part in re.split("[,;.]", fold(reply))
        if tagged(part).stance not in (Stance.DECLINED, Stance.DENIED)
    ]
    return [
        options[place]
        for place, cue in _PLACES.items()
        if place < len(options) and any(cue.search(part.strip()) for part in wanted)
    ]


def _without_offer(sentence: str) -> str:
    return _OFFER.split(fold(sentence))[-1].strip()
