"""A quick test that spares a long search: whether a write's values are in the log at all."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from etude.runtime.checks import leaves
from etude.synth.examples import Example
from etude.synth.values.column import MAX_CATEGORIES
from etude.text.tokens import words
from etude.text.values import kinds_in

MIN_LETTERS = 4
USES_OF_A_MEMBER = 3


def untraceable(examples: Sequence[Example]) -> str | None:
    """Return an argument whose identifiers mostly hold a word that stands nowhere before them.

    No term can give those. It happens where a log lost a result, or the agent knew the value.
    """
    passed: defaultdict[str, list[tuple[Example, str]]] = defaultdict(list)
    for example in examples:
        for move in (move for move in example.moves if move.is_write):
            for path, value in leaves(move.call.arguments):
                if (
                    isinstance(value, str)
                    and " " not in value
                    and kinds_in(value) & {"email", "code"}
                ):
                    passed[f"{move.call.name}'s {path}"].append((example, value))
    for argument, uses in passed.items():
        distinct = len({value for _, value in uses})
        if distinct <= MAX_CATEGORIES and USES_OF_A_MEMBER * distinct <= len(uses):
            continue  # a closed set, which a table may give
        counts = Counter(word for _, value in uses for word in set(words(value)))
        varying = {
            w
            for w in counts
            if w.isalpha() and len(w) >= MIN_LETTERS and 2 * counts[w] <= len(uses)
        }
        lost = sum(not varying.intersection(words(v)) <= example.vocabulary for example, v in uses)
        if 2 * lost > len(uses):
            return argument
    return None
