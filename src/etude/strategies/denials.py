"""Whether a clause speaks against a strategy's situation. Likeness cannot tell."""

from collections.abc import Set
from itertools import groupby

from etude.strategies.index import IndexedStrategy
from etude.text import lexicon
from etude.text.clauses import is_negative, telling_words
from etude.text.stance import Clause, Stance, tagged
from etude.text.tokens import fold

SAME_ROOT = 4  # letters, so that "forgotten" names "forgot"

_REQUEST = lexicon.regex("situations.request")
_ENDING = lexicon.regex("situations.ending")
_TROUBLE = lexicon.regex("situations.trouble")
_OUTCOME = lexicon.regex("situations.outcome")


def speaks_against(clause: Clause, entry: IndexedStrategy) -> bool:
    """Return whether a clause that is like a situation says that the user is not in it.

    Many situations are told by a denial or in the past: "it won't start", "I lost my card". So a
    request is undone only by declining it or having had it, and an event only by denying it.
    """
    when = fold(entry.strategy.when)
    is_its_own_case = tagged(when).stance is clause.stance and clause.stance is not Stance.DONE
    if clause.is_plain or entry.moods or is_its_own_case:
        return False
    is_request = entry.strategy.kind != "goal" or bool(_REQUEST.search(when))
    if clause.stance is Stance.OVER:
        return not _OUTCOME.search(when)
    if clause.stance is Stance.DONE:
        has_new_trouble = any(found[0] not in when for found in _TROUBLE.finditer(clause.text))
        return is_request and bool(_named(entry, clause.text)) and not has_new_trouble
    if clause.stance is Stance.DECLINED and is_request:
        # "I don't want your emails" is a way to unsubscribe.
        return bool(_ENDING.search(clause.text) or not _ENDING.search(when))
    if is_request or is_negative(when):
        return False
    if _TROUBLE.search(when) and _TROUBLE.search(clause.scope):
        return True
    is_named = 2 * len(_named(entry, clause.text)) > len(entry.topic)
    return is_named and bool(_named(entry, clause.scope))


def rules_out(clause: Clause, entry: IndexedStrategy) -> bool:
    """Return whether a clause names a situation and speaks against it."""
    return bool(_named(entry, clause.text)) and speaks_against(clause, entry)


def _named(entry: IndexedStrategy, text: str) -> Set[str]:
    """Return the words of a situation that a text uses."""
    roots = set(map(_root, telling_words(text)))
    return {word for word in entry.topic if _root(word) in roots}


def _root(word: str) -> str:
    """Return a stem's first letters, with none doubled, as "jammed" doubles one."""
    return "".join(letter for letter, _ in groupby(word))[:SAME_ROOT]
