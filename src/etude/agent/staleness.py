"""Whether a record changed since a resumed task read it, other than by its own writes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from etude.dsl.functions import Value, show
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.episodes.results import data_in
from etude.runtime.checks import leaves
from etude.text.tokens import name_words
from etude.text.values import is_plain, to_number

STEM = 4
"""Words that share this many first letters count as one, as `cancel` and `cancelled` do."""


def outside_change(then: Call, now: Call, writes: Sequence[Call]) -> str | None:
    """Return the first label or amount of a result that has changed for no reason in `writes`.

    Ids and times are not compared, since they may differ on every read.
    """
    if now.failed != then.failed:
        return f"{now.name} now gives {show(now.result)}"
    before, after = _by_path(then), _by_path(now)
    own = [value for write in writes for value in _values_in(write)]
    stems = {word[:STEM] for value in own for word in name_words(str(value))}
    amounts = {round(abs(number), 2) for value in own if (number := to_number(value))}
    for path, values in after.items():
        if any(isinstance(value, str) and is_redacted(value) for value in before[path]):
            continue
        for value in values - before[path]:
            if isinstance(value, bool) or (isinstance(value, str) and is_plain(value.lower())):
                said = name_words(path.rpartition(".")[2] if isinstance(value, bool) else value)
                is_own = any(word[:STEM] in stems for word in said)
            elif isinstance(value, int | float) and _may_be_an_amount(before[path]):
                moved = {round(abs(value - old), 2) for old in before[path]}
                is_own = round(abs(value), 2) in amounts or not moved.isdisjoint(amounts)
            else:
                continue
            if not is_own:
                return f"`{path}` in the result of {now.name} is now {show(value)}"
    return None


def _may_be_an_amount(earlier: Counter[Value]) -> bool:
    """Return whether all were fractions or 0. Other whole numbers may be counters or clocks."""
    return bool(earlier) and all(isinstance(old, float) or old == 0 for old in earlier)


def _by_path(call: Call) -> defaultdict[str, Counter[Value]]:
    found: defaultdict[str, Counter[Value]] = defaultdict(Counter)
    for path, value in leaves(data_in(call.result or "")):
        found[path][value] += 1
    return found


def _values_in(write: Call) -> list[Value]:
    data = [write.arguments, data_in(write.result or "")]
    return [write.name, *(value for _, value in leaves(data))]
