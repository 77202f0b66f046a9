"""What can be told of a request without understanding it: its parts, values and qualifiers."""

import re
from collections.abc import Collection, Iterator, Sequence

from etude.text.lexicon import CAUTION, HEDGES, words_among
from etude.text.templates import is_code, pieces
from etude.text.tokens import HAN, words
from etude.text.values import to_number

LONG_REQUEST = 60  # words

_NEXT = (
    r"then|also|after that|afterwards|next|finally|lastly|plus|additionally|separately|secondly"
    r"|in addition(?=,)|second(?=[,:])|by the way|btw|on another note|(?:one more|another) thing"
    r"|while you(?:['’]re| are) at it"
)
_NEXT_IN_CHINESE = "然后|接着|并且|另外|顺便|最后"
_JOINT = re.compile(
    rf"(?:(?:[.;!]|(?<=\?))\s+|,?\s+(?=(?:and|then)\b)|,\s+(?=(?:{_NEXT})\b))"
    rf"(?:(?:oh,? )?and\b,?\s*)?(?:(?:{_NEXT})\b[,:]?\s*)?"
    rf"|[。；，]?(?:{_NEXT_IN_CHINESE})再?，?|[。；]|，再",
    re.IGNORECASE,
)
_IN_TURN = re.compile(rf"\b(?:{_NEXT})\b|{_NEXT_IN_CHINESE}|[;；]|，再", re.IGNORECASE)
_ITEM = re.compile(r"(?:\A|\n)\s*(?:\d+[.)]\s|\d+、|[-*•]\s)\s*")
_ANNOUNCED = re.compile(
    r"\W*(?:(?:hi|hello|hey)(?: there)?\W+|[你您]好\W*)?"
    r"(?:(?:(?:i have|i['’]ve got|just) )?(?:two|three|four|[234]|a couple(?: of)?|a few) "
    r"(?:quick |small )?(?:things|requests|questions)(?: for you| please)?\s*[:.,!—–-]\s*"
    r"|(?:我?有)?[两三四几]件事[：:，。]\s*)?"
    r"(?:first(?:ly)?[,:]\s*|首先，?)?",
    re.IGNORECASE,
)
_SUPERLATIVE = re.compile(rf"\b(?:[a-z]{{3,}}est|best|worst|most|least)\b|最[{HAN}]", re.IGNORECASE)
_NO_SUPERLATIVE = re.compile(r"(?i:(?:requ|inter|sugg|for|harv|inv|hon|manif|dig|ing|cont)est)")
_INQUIRY = re.compile(
    r"""(?:\W*+(?:hi|hello|hey|你好|您好)\b)?\W*+
    (?:(?:is|are|was|were|has|had|did|does|why|what|who|where|which|how|any)\b
      |have\b(?=.*\?)  # or it is an order, as in "Have it cancelled"
      |(?:(?:can|could|would)\ you\ )?(?:please\ )?(?:tell\ me|let\ me\ know|check\ on)\b
      |(?=[^。！]*?(?:哪|什么|啥|怎[么样]|为何|多[少久]|是否|是不是|有没有|了[吗没]))
    )[^.!。！]*+[.。]?\s*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_DENIAL = r"\b(?:do not|don['’]?t|never|not to|no need to|no longer want to|hold off on)"
_TERMS = re.compile(r"\b(?:if|unless|until|before|without|except|when|twice|again|all)\b", re.I)
_QUOTED = re.compile(r'"[^"\n]+"|“[^”]+”|「[^」]+」')

Place = tuple[int, int]


def joints(text: str) -> list[Place]:
    """Where one request may end and the next begin: "and then", a full stop, a list's next item."""
    items, quoted = _list_marks(text), [match.span() for match in _QUOTED.finditer(text)]
    found = (match.span() for match in _JOINT.finditer(text))
    apart = [(a, b) for a, b in found if not any(a < end and start < b for start, end in items)]
    inside = [(a, b) for a, b in sorted([*apart, *items]) if a > 0 and text[b:].strip()]
    return [(a, b) for a, b in inside if not any(start < a < end for start, end in quoted)]


def first_request_at(text: str) -> int:
    """Past the words that only announce several, as "Two things:" does, and a list's first mark."""
    end = announced.end() if (announced := _ANNOUNCED.match(text)) else 0
    return next((b for a, b in _list_marks(text) if a <= end <= b), end)


def asks_in_turn(text: str) -> bool:
    """Whether it is put as several things to do, or is long enough to be."""
    in_turn = any(_IN_TURN.search(text[a:b]) for a, b in joints(text))
    return in_turn or bool(_list_marks(text)) or len(words(text)) > LONG_REQUEST


def is_an_inquiry(text: str) -> bool:
    """Whether it only asks how things stand, as "Was order 7 cancelled?" does."""
    return _INQUIRY.fullmatch(text) is not None


def forbidding(text: str, verb: str) -> list[str]:
    """The clauses that say not to do a thing, unless the text also asks for it or sets terms."""
    stem = rf"\b{re.escape(verb.removesuffix('e'))}\w*"
    denials = re.findall(rf"{_DENIAL} {stem}[^,.;!?]*", text, re.IGNORECASE)
    is_outright = len(denials) == len(re.findall(stem, text, re.IGNORECASE))
    return denials if is_outright and not _TERMS.search(text) else []


def values_in(text: str) -> list[Place]:
    """Numbers, identifiers and quotations: what no paraphrase adds by chance."""
    found = [match.span() for match in _QUOTED.finditer(text)]
    for piece in pieces(text):
        is_counted = piece.text.isascii() and piece.text != "one" and to_number(piece.text)
        if is_code(piece.text) or is_counted:
            found.append((piece.start, piece.end))
    return found


def qualifiers(text: str, known: Collection[str] = ()) -> list[str]:
    """The words that may negate, restrict or put off a request, unless a known text explains them.

    A small word is explained only between the same neighbours, since they give it its meaning.
    """
    for start, end in reversed(joints(text)):
        text = f"{text[:start]}. {text[end:]}"
    said, others = words(text), [words(other) for other in known]
    vocabulary = {word for other in others for word in other}
    found = [
        entry
        for entry in sorted(words_among(text, CAUTION))
        for run in _with_neighbours(words(entry), said)
        if not any(_holds(other, run) for other in others)
    ]
    found += [w for w in sorted(words_among(text, HEDGES)) if not set(words(w)) <= vocabulary]
    return list(dict.fromkeys("n't" if word == "t" else word for word in found))


def superlatives(text: str, known: Collection[str] = ()) -> list[str]:
    """ "Fastest" changes a request that was always for the cheapest."""
    usual = {word for other in known for word in _superlatives_in(other)}
    return [word for word in _superlatives_in(text) if word not in usual]


def lacks_a_superlative(text: str, known: Collection[str]) -> bool:
    """A request for "a nice lamp" is none for the cheapest, though "a cheap one" may be."""
    usual = [_superlatives_in(other) for other in known]
    stems = {re.sub(r"i?est$", "", word) for found in usual for word in found}
    return all(usual) and not any(stem in text.lower() for stem in stems)


def _list_marks(text: str) -> list[Place]:
    marks = [match.span() for match in _ITEM.finditer(text)]
    return marks if len(marks) > 1 else []


def _superlatives_in(text: str) -> list[str]:
    return [word.lower() for word in _SUPERLATIVE.findall(_NO_SUPERLATIVE.sub("", text))]


def _with_neighbours(entry: Sequence[str], said: Sequence[str]) -> Iterator[Sequence[str]]:
    for at in range(len(said)):
        if said[at : at + len(entry)] == entry:
            yield said[max(at - 1, 0) : at + len(entry) + 1]


def _holds(whole: Sequence[str], run: Sequence[str]) -> bool:
    return any(whole[at : at + len(run)] == run for at in range(len(whole)))
