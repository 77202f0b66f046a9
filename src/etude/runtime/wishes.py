"""Whether what the user said before the statement may change the call that they agreed to.

After "only $100 of it", "I will refund your ticket" means $100 to both speakers.
"""

import re
from collections.abc import Iterator

from etude.dsl.functions import occurs
from etude.dsl.naming import is_identifier, states
from etude.episodes.episode import Call
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.quotations import fields_in, names_given, terms_in_results
from etude.skills.statement import Statement
from etude.text.extraction import LIKE, find, mask_of
from etude.text.lexicon import CAUTION, COURTESY, GRAMMAR, words_among
from etude.text.quoting import terms_of
from etude.text.values import DATE, day_in, to_date

_SMALL_WORDS = frozenset(terms_of(" ".join(GRAMMAR | COURTESY)))
_YEAR = len("YYYY")


def doubts_about_wishes(usual: Statement, call: Call, point: DecisionPoint) -> Iterator[str]:
    """Yield a doubt for a new condition, a rival id or year, or new words on an unsaid argument."""
    earlier = "\n".join(point.said[:-1])
    new = sorted(words_heard(point).difference(usual.heard))
    for word in CAUTION.intersection(new):
        yield f'the user said "{word}" earlier, which may set a condition'
    for name, value in fields_in(call.arguments):
        if day := day_in(value):
            given = filter(None, map(to_date, re.findall(DATE, earlier)))
            if any(other != day and other[_YEAR:] == day[_YEAR:] for other in given):
                yield f"the user gave another year for the {name}"
        if states(point.statement, value) or name in usual.labels:
            continue
        if is_identifier(name, value) and not day:
            rivals = find(earlier, LIKE, "", "", mask_of(str(value)), len(str(value)))
            if not all(occurs(rival, point.records) for rival in rivals):
                yield f"the statement does not say the {name}, and the user gave another"
        elif new and not _marks_the_real_write(name, call, usual):
            yield f'the statement does not say the {name}, and the user said "{new[0]}" earlier'


def words_heard(point: DecisionPoint) -> set[str]:
    """Return the user's words before their reply, but for those of a record or the statement."""
    earlier = "\n".join(point.said[:-1])
    known = terms_in_results(point) | names_given(point) | set(terms_of(point.statement))
    return (set(terms_of(earlier)) - known - _SMALL_WORDS) | words_among(earlier, CAUTION)


def _marks_the_real_write(name: str, call: Call, usual: Statement) -> bool:
    return name in usual.previews.get(call.name, ())
