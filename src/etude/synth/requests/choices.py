"""Finding the words by which requests choose from a closed set.

"Engaged users" chooses `user_engaged`. The phrase starts from a word that the two share, and grows
over the neighbours that go with that choice.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from etude.match.clauses import Place
from etude.runtime.checks import leaves
from etude.synth.examples import Example, SpanLabel
from etude.synth.values.column import MAX_CATEGORIES
from etude.text.lexicon import is_content
from etude.text.stemming import singular, stems
from etude.text.tokens import tokenize

TOGETHER = 0.8
"""A word goes with a choice if each comes with the other this often."""

Argument = tuple[str, str]
"""A tool, and a path among its arguments."""


def is_member_name(value: object) -> bool:
    """Return whether a value is written as an enumeration's members are, such as `in_review`."""
    return isinstance(value, str) and re.fullmatch(r"[A-Za-z]+(?:_[A-Za-z]+)+", value) is not None


def named_choices(
    examples: Sequence[Example],
) -> list[defaultdict[Place, set[SpanLabel]]]:
    """Return each example's phrases."""
    chosen = [_members_chosen(example) for example in examples]
    said = [set(stems(example.request)) for example in examples]
    choosing: defaultdict[Argument, defaultdict[str, set[int]]] = defaultdict(
        lambda: defaultdict(set)
    )
    for at, members in enumerate(chosen):
        for argument, own in members.items():
            for value in own:
                choosing[argument][value].add(at)
    found: list[defaultdict[Place, set[SpanLabel]]] = [defaultdict(set) for _ in examples]
    for argument, values in choosing.items():
        if not 1 < len(values) <= MAX_CATEGORIES:
            continue
        callers = set().union(*values.values())
        uses = Counter(word for at in callers for word in said[at])
        for value, runs in values.items():
            with_it = Counter(word for at in runs for word in said[at])
            company = {
                word
                for word, count in with_it.items()
                if count > 1 and count >= TOGETHER * max(len(runs), uses[word])
            }
            for at in runs:
                if place := _phrase(examples[at].request, set(stems(value)), company):
                    found[at][place].add(chosen[at][argument][value])
    return found


def _members_chosen(example: Example) -> dict[Argument, dict[str, SpanLabel]]:
    """Return by argument the members of closed sets that a run passed, each with its label."""
    found: defaultdict[Argument, dict[str, SpanLabel]] = defaultdict(dict)
    for at, move in enumerate(example.moves):
        number = sum(other.call.name == move.call.name for other in example.moves[: at + 1])
        for path, value in leaves(move.call.arguments):
            if is_member_name(value):
                tool = move.call.name
                label = SpanLabel("write" if move.is_write else "read", tool, path, str(number))
                found[tool, path][value] = label
    return found


def _phrase(request: str, own: set[str], company: set[str]) -> Place | None:
    """Return the run of such words that has the most of the value's own."""
    runs: list[list[tuple[str, int, int]]] = [[]]
    for token in tokenize(request):
        word = singular(token.text)
        if word.isalpha() and is_content(word) and (word in own or word in company):
            runs[-1].append((word, token.start, token.end))
        elif runs[-1]:
            runs.append([])
    best = max(runs, key=lambda run: len(own.intersection(word for word, *_ in run)))
    shared = own.intersection(word for word, *_ in best)
    return (best[0][1], best[-1][2]) if 2 * len(shared) > len(own) else None
