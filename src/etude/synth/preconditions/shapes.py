"""Inferring what stayed the same in results, as Daikon does for a program's variables.

What varied may vary about as much again. The share of values that only one task had, which is the
Good-Turing estimate of meeting a new one, tells a closed set from an id, a clock or a counter.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from functools import reduce
from itertools import islice
from operator import and_
from statistics import median
from typing import Any, NamedTuple

from etude.dsl.functions import Value
from etude.episodes.episode import Call
from etude.episodes.redaction import is_redacted
from etude.runtime.checks import HEADROOM
from etude.runtime.preconditions import (
    ANY_KEY,
    OTHER_LINES,
    Given,
    age_of,
    digest_of,
    given_for,
    is_telling,
    own_words,
    pattern_of,
    quantity_in,
    segment_of,
    structure_of,
    terms_in,
    type_of,
)
from etude.skills.preconditions import Invariant, Range, Shape
from etude.synth.costs import MIN_TASKS_SHARING
from etude.text.tokens import HAN, has_han, stems, words
from etude.text.values import DATE, day_in
from etude.tools.policy import LIBRARY_TOOLS

FEW_LABELS = 8
MAX_LABELS = 16
MAX_OTHER_VALUES = 3
"""Numbers, names and ids make a closed set only if there are this few."""
MAX_RARE_LABELS = 0.2
MAX_RARE_AMONG_MANY = 0.05
MAX_FORMS = 4
MAX_RARE_FORMS = 0.02
ENOUGH_NUMBERS = 24
"""A range is widened at each end by its own width, or by twice that if there were fewer."""
DAYS_OF_SLACK = 2
LONG_AGO = 5
"""What was always this many days old, as the last reminder was, may not be of today."""
ENOUGH_TASKS = 12
"""To take "never empty" for a rule."""
MIN_PROSE_WORDS = 4
MAX_NOVELTY = 0.5
MAX_RARE_CAUTION = 0.1
MAX_TERMS_KEPT = 200
MAX_SAMPLES = 3000

_LABEL = re.compile(r"[^\W\d]+(?:[ ._-][^\W\d]+){0,7}[.!。]?")
_FULL_NAME = re.compile(r"[A-Z][a-z]+ [A-Z][a-z]+")


class ObservedRun(NamedTuple):
    task: str
    request: str
    today: str | None
    calls: Sequence[Call]


class _Sample(NamedTuple):
    task: str
    value: Value
    given: Given


def shapes_of(runs: Iterable[ObservedRun], tools: Iterable[str] = ()) -> dict[str, Shape]:
    """Return the shape of each tool's results. One of `tools` that never answered has none."""
    samples: dict[str, list[_Sample]] = {tool: [] for tool in tools}
    for task, request, today, calls in runs:
        for call in (call for call in calls if call.name not in LIBRARY_TOOLS):
            own = samples.setdefault(call.name, [])
            if call.result is not None and not call.failed:
                given = given_for(call, request, today)
                own.append(_Sample(task, structure_of(call.result), given))
    shapes: dict[str, Shape] = {tool: {} for tool in sorted(samples)}
    for tool, shape in shapes.items():
        _infer(samples[tool], "", samples[tool], shape)
    return shapes


def shape_of_requests(runs: Iterable[ObservedRun], used: Collection[str]) -> Shape:
    """Return the shape of JSON requests. Of a path that is `used`, only the type is kept."""
    shape = shape_of((r.task, structure_of(r.request), Given(frozenset(), r.today)) for r in runs)
    for path in shape.keys() & used:
        shape[path] = Invariant(types=shape[path].types, optional=shape[path].optional)
    return shape


def shape_of(values: Iterable[tuple[str, Value, Given]]) -> Shape:
    """Return the shape of some data, each given with its task."""
    samples = [_Sample(*value) for value in values]
    shape: Shape = {}
    _infer(samples, "", samples, shape)
    return shape


def _infer(samples: Sequence[_Sample], path: str, among: Sequence[_Sample], shape: Shape) -> None:
    """`among` are the values that this place was looked for in."""
    if not samples:
        return
    types = tuple(sorted({type_of(one.value) for one in samples}))
    plain = [one for one in samples if not isinstance(one.value, dict | list | None)]
    wholes = [one for one in samples if isinstance(one.value, list)]
    never_empty = _tasks(wholes) >= ENOUGH_TASKS and all(one.value for one in wholes)
    is_rare = 2 * _tasks([one for one in plain if one.value != ""]) < _tasks(among)
    about = _about_values(plain[:: len(plain) // MAX_SAMPLES + 1], path, is_rare) if plain else {}
    if never_empty:
        held = ({item for item in one.value if isinstance(item, str)} for one in wholes)
        about["includes"] = tuple(sorted(filter(is_label, set.intersection(*held))))
        lengths = [len(one.value) for one in wholes]
        if min(lengths) == median(lengths) == 2:  # a pair, such as a charge and its double
            about["fewest"] = 2
    if _tasks(wholes) >= ENOUGH_TASKS:
        about["longest"] = HEADROOM * max(1, *(len(one.value) for one in wholes))
    optional = len(samples) < len(among) or path.endswith(f".{ANY_KEY}")
    shape[path] = Invariant(types=types, optional=optional, never_empty=never_empty, **about)
    items = [one._replace(value=item) for one in wholes for item in one.value]
    _infer(items, f"{path}[]", items, shape)
    objects = [one for one in samples if isinstance(one.value, dict)]
    fields, is_data = defaultdict(list), _keys_that_are_data(objects)
    for one in objects:
        for key, value in one.value.items():
            fields[ANY_KEY if key in is_data else segment_of(key)].append(one._replace(value=value))
    for key in sorted(fields):
        _infer(fields[key], f"{path}.{key}", objects, shape)


def _keys_that_are_data(objects: Sequence[_Sample]) -> set[str]:
    """Return the keys that are ids or names, as a map's are, and not the fields of a record."""
    keys = {key for one in objects for key in one.value} - {OTHER_LINES}
    widest = max((len(one.value) for one in objects), default=0)
    tasks = _tasks_by(_Sample(one.task, key, one.given) for one in objects for key in one.value)
    rare = {key for key in keys if len(tasks[key]) == 1}
    asked = {key for one in objects for key in one.value if set(stems(key)) <= one.given.words}
    if len(keys) > 2 * widest + 2 or (len(rare) > MAX_OTHER_VALUES < _tasks(objects)):
        return {key for key in keys if len(tasks[key]) < _tasks(objects)}
    return {key for key in keys if re.search(r"\d\d|@", key) or key in rare & asked}


def _about_values(samples: Sequence[_Sample], path: str, is_rare: bool) -> dict[str, Any]:
    if any(isinstance(one.value, str) and is_redacted(one.value) for one in samples):
        return {}
    repeating = {one.task for one in samples if _repeats_the_request(one)}
    is_asked_about = 2 * len(repeating) > _tasks(samples) and len(_tasks_by(samples)) > 1
    if all(day_in(one.value) and not _goes_on_in_words(one.value) for one in samples):
        return _about_dates(samples)
    if not is_asked_about and (closed := _closed_set(samples)):
        return closed
    quantities = [quantity_in(one.value) for one in samples]
    if all(quantities):
        numbers = [quantity.number for quantity in quantities if quantity]
        units = _forms(samples, lambda value: (quantity_in(value) or (0, ""))[1])
        is_id = is_asked_about and all(map(_is_whole, numbers))
        return {
            "units": units if units != ("#",) else (),
            "range": None if is_id else allowed_range(numbers),
        }
    texts = [one for one in samples if isinstance(one.value, str)]
    return _about_texts(texts, path, is_rare) if texts else {}


def _goes_on_in_words(value: Value) -> bool:
    """Return whether a text that opens with a date is more than one, as a line of a log is."""
    rest = re.sub(DATE, "", str(value), count=1)
    return bool(re.search(rf" [A-Z]?[a-z]{{3}}|[{HAN}]{{3}}", rest))


def _closed_set(samples: Sequence[_Sample]) -> dict[str, Any]:
    tasks = _tasks_by(samples)
    uses = sum(map(len, tasks.values()))
    rare = sum(len(own) == 1 for own in tasks.values())
    labels = [value for value in tasks if is_label(value)]
    if len(labels) == len(tasks):
        most_rare = MAX_RARE_LABELS if len(tasks) <= FEW_LABELS else MAX_RARE_AMONG_MANY
        is_closed = len(tasks) <= MAX_LABELS and rare <= most_rare * uses
    else:
        is_closed = len(tasks) <= MAX_OTHER_VALUES and uses >= MIN_TASKS_SHARING * len(tasks)
        is_closed = is_closed and not rare
    if not is_closed:
        return {}
    shown = [v for v in tasks if not isinstance(v, str) or (v in labels and len(tasks[v]) > 1)]
    hidden = (digest_of(value) for value in tasks if value not in shown)
    return {"values": tuple(sorted(shown, key=repr)), "digests": tuple(sorted(hidden))}


def allowed_range(numbers: Sequence[float]) -> Range | None:
    low, high = min(numbers), max(numbers)
    if not all(math.isfinite(number) and abs(number) < 1e300 for number in (low, high)):
        return None
    slack = _slack(numbers) or 2 * abs(high)
    bounds: list[float | None] = [
        _rounded(low - slack, math.floor),
        _rounded(high + slack, math.ceil),
    ]
    if _hardly_repeat(numbers):  # ids or clocks, perhaps
        bounds = [
            _rounded(min(low * HEADROOM, 0), math.floor),
            None if is_counter(numbers) else _rounded(max(high * HEADROOM, 0), math.ceil),
        ]
    least, most = bounds
    if low > 0 and (least or 0) <= 0:  # nothing in stock, or nothing due, is another situation
        least = 1 if all(map(_is_whole, numbers)) else _rounded(low / HEADROOM**2, math.floor)
    return (max(least or 0, 0) if low >= 0 else least), (min(most or 0, 0) if high < 0 else most)


def is_counter(numbers: Sequence[float]) -> bool:
    """Whether they would have repeated by chance, and did not. A counter grows without bound."""
    return _hardly_repeat(numbers) and len(set(numbers)) ** 2 > 10 * (max(numbers) - min(numbers))


def _hardly_repeat(numbers: Sequence[float]) -> bool:
    return all(map(_is_whole, numbers)) and len(set(numbers)) > 0.9 * len(numbers)


def _slack(numbers: Sequence[float]) -> float:
    return (max(numbers) - min(numbers)) * (1 if len(numbers) >= ENOUGH_NUMBERS else 2)


def _about_dates(samples: Sequence[_Sample]) -> dict[str, Any]:
    ages = [age for one in samples if (age := age_of(one.value, one.given.today)) is not None]
    if len(ages) < len(samples):
        return {}
    slack = _slack(ages) + DAYS_OF_SLACK
    if len({one.value for one in samples}) <= MAX_OTHER_VALUES < len(samples) and min(ages) > 1:
        return {"age": (0, None)}  # a fixed day, which only grows older
    youngest, oldest = min(ages) - slack, max(ages) + slack
    # What was always past must not be ahead, nor the reverse. A day's grace is for time zones.
    if min(ages) >= 0:
        youngest = max(youngest, min(ages) // 2 if min(ages) >= LONG_AGO else -1)
    if max(ages) < 0:
        oldest = min(oldest, 0)
    return {"age": (youngest, oldest)}


def _about_texts(samples: Sequence[_Sample], path: str, is_rare: bool) -> dict[str, Any]:
    texts = [one.value for one in samples if one.value] or [""]
    spaced = [len(text.split()) + has_han(text) * len(text) // 2 for text in texts]
    is_the_result = path in ("", f".{OTHER_LINES}")
    is_prose = (is_the_result and max(spaced) > 1) or median(spaced) >= MIN_PROSE_WORDS
    always = _always_said(samples) if is_the_result or is_prose else ()
    if always or is_prose:
        return _about_prose(samples, is_rare) | {"includes": always}
    if max(spaced) <= 1 and (patterns := _forms(samples, pattern_of)):
        return {"patterns": patterns}
    longest = 3 * max(len(words(text)) for text in texts) + 5
    are_remarks = 2 * sum(map(_is_a_remark, texts)) > len(texts)
    # A phrase that every record has, such as "blue rug", is more likely a name than a remark.
    is_a_note = are_remarks and (is_rare or len(texts) < len(samples))
    # Lines with values in them, such as a timeline's, come from templates.
    has_values = max(spaced) > 1 and any(map(str.isdigit, "".join(texts)))
    if is_a_note or (has_values and path.endswith("[]")):
        return {"longest": longest} | _about_prose(samples, is_rare)
    return {"longest": longest} | (_about_telling_words(samples) if max(spaced) > 1 else {})


def _always_said(samples: Sequence[_Sample]) -> tuple[str, ...]:
    """Return the terms that every text had, as often as each did.

    A record may come as XML, a table or a sentence. Whatever its form, its constants are these.
    """
    if _tasks(samples) < ENOUGH_TASKS:
        return ()
    shared = reduce(and_, (terms_in(sample.value) for sample in samples))
    # A pair vouches for both of its terms.
    paired = Counter(term for pair in shared if " " in pair for term in pair.split())
    return tuple(sorted(islice((shared - paired).elements(), MAX_TERMS_KEPT)))


def _about_prose(samples: Sequence[_Sample], is_rare: bool) -> dict[str, Any]:
    """Prose that was alike must stay so. A note that most records lack is there to be read."""
    said = [own_words(one.value, one.given) for one in samples]
    pairs = zip(samples, said, strict=True)
    tasks = _tasks_by(one._replace(value=word) for one, own in pairs for word in own)
    fewest = min(MIN_TASKS_SHARING, _tasks(samples))
    known = {word for word in tasks if len(tasks[word]) >= fewest}
    # Each example is measured as a new text would be, without its own vote for its words.
    elsewhere = {word for word in known if len(tasks[word]) > min(fewest, _tasks(samples) - 1)}
    novelty = max(sum(word not in elsewhere for word in own) / max(len(own), 1) for own in said)
    if novelty <= MAX_NOVELTY:
        return {"words": tuple(sorted(known)), "novelty": math.ceil(100 * novelty) / 100}
    if is_rare:
        return {"words": tuple(sorted(known)), "novelty": 0}
    return _about_telling_words(samples)


def _about_telling_words(samples: Sequence[_Sample]) -> dict[str, Any]:
    """Texts that hardly ever denied, put off or said "done" may not begin to."""
    telling = [
        {word for word in own_words(sample.value, sample.given) if is_telling(word, sample.given)}
        for sample in samples
    ]
    pairs = zip(samples, telling, strict=True)
    tasks = _tasks_by(sample._replace(value=word) for sample, own in pairs for word in own)
    known = {word for word in tasks if len(tasks[word]) >= MIN_TASKS_SHARING}
    unusual = sum(bool(own - known) for own in telling)
    if len(samples) >= ENOUGH_TASKS and unusual <= MAX_RARE_CAUTION * len(samples):
        return {"words": tuple(sorted(known)), "novelty": 1}
    return {}


def _is_a_remark(text: str) -> bool:
    """Such as "Ring the bell", but not a name or a title."""
    return len(text) > 3 if has_han(text) else any(map(str.islower, text.split()[1:]))


def _forms(samples: Sequence[_Sample], form_of: Callable[[Value], str]) -> tuple[str, ...]:
    tasks = _tasks_by(one._replace(value=form_of(one.value)) for one in samples)
    rare = sum(len(own) == 1 for own in tasks.values())
    is_closed = len(tasks) <= MAX_FORMS and rare <= MAX_RARE_FORMS * len(samples)
    return tuple(sorted(tasks)) if is_closed else ()


def _repeats_the_request(sample: _Sample) -> bool:
    own = stems(str(sample.value)[:200])
    return not isinstance(sample.value, bool) and bool(own) and sample.given.words.issuperset(own)


def is_label(value: Value) -> bool:
    """Such as `on hold`, `PAID` or "Event deleted.", but not a name, an address or an id."""
    if not isinstance(value, str):
        return isinstance(value, bool)
    return not value or bool(_LABEL.fullmatch(value) and not _FULL_NAME.search(value))


def _is_whole(number: float) -> bool:
    return isinstance(number, int) or number.is_integer()


def _rounded(number: float, towards: Callable[[float], int]) -> float:
    """To two figures, so that a bound is nobody's amount."""
    unit = 10 ** (math.floor(math.log10(abs(number))) - 1) if number else 1
    return float(f"{towards(number / unit) * unit:.2g}")


def _tasks(samples: Sequence[_Sample]) -> int:
    return len({one.task for one in samples})


def _tasks_by(samples: Iterable[_Sample]) -> dict[Any, set[str]]:
    tasks: defaultdict[Hashable, set[str]] = defaultdict(set)
    for one in samples:
        tasks[one.value].add(one.task)
    return tasks
