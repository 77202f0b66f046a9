"""Learning to pick a value out of free text, by its form and the words around it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Unsure, Value, same
from etude.dsl.terms import Expr, Term, expr
from etude.language.finding import FORMS, LIKE, mask_of, surroundings

Sample = tuple[list[str], Value]
"""The texts so far, and the value that was taken from them."""

SEEDS = 12
TRIED = 40
FINALISTS = 12
JUDGED_ON = 60
NOISE = 0.25
"""What a value that is found and not wanted costs, against one that is wanted."""

FOUND = expr("item", "value")


def learn_extractor(
    source: Expr, samples: Sequence[Sample], all_texts: Sequence[str] | None
) -> tuple[Expr, Term] | None:
    """A `find` over the source, and the term that makes the argument of each value `FOUND`.

    Without `all_texts`, only the first value found will be used, so others are no noise.
    """
    samples = samples[:JUDGED_ON]
    seeds = samples[:: max(len(samples) // SEEDS, 1)]
    proposals = Counter(
        one for texts, value in seeds for one in dict.fromkeys(_proposals(texts, value))
    )
    hits: Counter[tuple[Expr, Term]] = Counter()
    for (pattern, value), _ in proposals.most_common(TRIED):
        found = expr("find", source, *pattern)
        for texts, wanted in samples:
            values = _values(found, value, texts)[: 1 if all_texts is None else None]
            hits[found, value] += any(same(one, wanted) for one in values)

    def worth(extractor: tuple[Expr, Term]) -> float:
        noise = sum(len(_values(*extractor, [text])) for text in all_texts or ())
        # Among equals, the one that leans on less will hold for more requests.
        # Where noise is not counted, though, a fixed length is what keeps other numbers out.
        _, _, before, after, _, length = extractor[0].args
        leanings = bool(before) + bool(after) + bool(length) * (0.5 if all_texts else -0.5)
        return hits[extractor] - NOISE * noise - 0.5 * leanings

    good = [one for one, count in hits.most_common(FINALISTS) if count >= len(samples) / 2]
    return max(good, key=worth, default=None)


def _values(found: Expr, value: Term, texts: list[str]) -> list[Value]:
    source = found.args[0]
    assert isinstance(source, Expr)
    try:
        return [evaluate(value, {FOUND: one}) for one in evaluate(found, {source: texts})]
    except Unsure:
        return []


def _proposals(texts: list[str], value: Value) -> Iterator[tuple[tuple[Term, ...], Term]]:
    wanted = str(value)
    text = next((text for text in reversed(texts) if isinstance(text, str) and wanted in text), "")
    made: Term = FOUND if isinstance(value, str) else expr("convert", FOUND, "number")
    prefix = match.group() if (match := re.match(r"#?[A-Za-z]{0,6}[-_]?(?=\d)", wanted)) else ""
    shapes = [
        (form, start, length)
        for start in dict.fromkeys([prefix, "#" * wanted.startswith("#")])
        for form in [f for f in FORMS if re.fullmatch(FORMS[f], wanted[len(start) :])][:2]
        for length in ((len(wanted), 0) if form in ("digits", "code in capitals") else (0,))
    ]
    if len(mask_of(wanted)) <= 12 and re.fullmatch(FORMS["code"], wanted):
        shapes.append((LIKE, mask_of(wanted), 0))
    for before, after in dict.fromkeys(surroundings(text, wanted)):
        for form, start, length in shapes:
            if not after or form == "text":
                yield (form, before, after, start, length), made
    if re.fullmatch(FORMS["name"], wanted):
        for part in ("first word", "last word"):
            yield ("full name", "", "", "", 0), expr("convert", FOUND, part)
