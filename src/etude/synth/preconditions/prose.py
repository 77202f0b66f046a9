"""What stayed the same in the texts of results: their length, their form and their words."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import islice
from operator import and_
from statistics import median
from typing import Any

from etude.runtime.preconditions import (
    OTHER_LINES,
    PHRASE,
    is_telling,
    own_words,
    pattern_of,
    terms_in,
)
from etude.synth.costs import MIN_TASKS_SHARING
from etude.synth.preconditions.closed_sets import (
    ObservedValue,
    closed_forms,
    count_tasks,
    is_label,
    tasks_by_value,
)
from etude.synth.preconditions.significance import MIN_SUPPORT
from etude.text.tokens import has_han, words

MIN_PROSE_WORDS = 4
MAX_NOVELTY = 0.5
USUAL_TEXTS = 0.95
MAX_RARE_CAUTION = 0.1
MAX_TERMS_KEPT = 200
# A text may be this many times as long as the longest seen, and a few words more.
LENGTH_FACTOR = 3
SPARE_WORDS = 5


def text_invariants(samples: Sequence[ObservedValue], path: str, is_rare: bool) -> dict[str, Any]:
    """Return an invariant's fields for some texts: their patterns, their length or their words.

    `is_rare` says that most records lacked such a text.
    """
    texts = [sample.value for sample in samples if sample.value] or [""]
    spaced = [_word_count(text) for text in texts]
    is_the_result = path in ("", f".{OTHER_LINES}")
    is_prose = (is_the_result and max(spaced) > 1) or median(spaced) >= MIN_PROSE_WORDS
    always = _always_said(samples) if is_the_result or is_prose else ()
    if always or is_prose:
        return _prose_invariants(samples, is_rare) | {"includes": always}
    if max(spaced) <= 1 and (patterns := closed_forms(samples, pattern_of)):
        are_labels = all(map(is_label, texts))
        return {"patterns": patterns} | (_telling_word_invariants(samples) if are_labels else {})
    longest = LENGTH_FACTOR * max(len(words(text)) for text in texts) + SPARE_WORDS
    are_remarks = 2 * sum(map(_is_a_remark, texts)) > len(texts)
    # A phrase that every record has, such as "blue rug", is more likely a name than a remark.
    is_a_note = are_remarks and (is_rare or len(texts) < len(samples))
    # Lines with values in them, such as a timeline's, come from templates.
    has_values = max(spaced) > 1 and any(map(str.isdigit, "".join(texts)))
    if is_a_note or (has_values and path.endswith("[]")):
        return {"longest": longest} | _prose_invariants(samples, is_rare)
    found: dict[str, Any] = {"longest": longest}
    patterns = closed_forms(samples, pattern_of)
    are_full_names = count_tasks(samples) >= MIN_SUPPORT and set(patterns) - {""} == {PHRASE}
    if are_full_names:
        found["patterns"] = patterns  # Among them, "Guest" is none
    if are_remarks or are_full_names or all(map(is_label, texts)):
        found |= _telling_word_invariants(samples)
    return found


def _always_said(samples: Sequence[ObservedValue]) -> tuple[str, ...]:
    """Return the terms that every text had, as often as each did.

    A record may come as XML, a table or a sentence. Whatever its form, its constants are these.
    """
    if count_tasks(samples) < MIN_SUPPORT:
        return ()
    shared = reduce(and_, (terms_in(sample.value) for sample in samples))
    # A pair vouches for both of its terms.
    paired = Counter(term for pair in shared if " " in pair for term in pair.split())
    return tuple(sorted(islice((shared - paired).elements(), MAX_TERMS_KEPT)))


def _prose_invariants(samples: Sequence[ObservedValue], is_rare: bool) -> dict[str, Any]:
    """Return the words that were familiar, and the share of a text's words that may be new.

    Prose that was alike must stay so. A note that most records lack is there to be read.
    """
    said = [own_words(sample.value, sample.given) for sample in samples]
    pairs = zip(samples, said, strict=True)
    tasks = tasks_by_value(sample._replace(value=word) for sample, own in pairs for word in own)
    fewest = min(MIN_TASKS_SHARING, count_tasks(samples))
    known = {word for word in tasks if len(tasks[word]) >= fewest}
    # Each example is measured as a new text would be, without its own vote for its words.
    elsewhere = {word for word in known if len(tasks[word]) > min(fewest, count_tasks(samples) - 1)}
    shares = sorted(sum(word not in elsewhere for word in own) / max(len(own), 1) for own in said)
    # A few texts that are unlike the rest would be handed back, and must not excuse any other.
    novelty = shares[-1] if shares[-1] <= MAX_NOVELTY else shares[int(USUAL_TEXTS * len(shares))]
    if novelty <= MAX_NOVELTY:
        return {"words": tuple(sorted(known)), "novelty": math.ceil(100 * novelty) / 100}
    if is_rare:
        return {"words": tuple(sorted(known)), "novelty": 0}
    return _telling_word_invariants(samples)


def _telling_word_invariants(samples: Sequence[ObservedValue]) -> dict[str, Any]:
    """Return the familiar words that deny, put off or say "done", if new ones were rare.

    Texts that hardly ever said such things may not begin to.
    """
    telling = [
        {word for word in own_words(sample.value, sample.given) if is_telling(word, sample.given)}
        for sample in samples
    ]
    pairs = zip(samples, telling, strict=True)
    tasks = tasks_by_value(sample._replace(value=word) for sample, own in pairs for word in own)
    known = {word for word in tasks if len(tasks[word]) >= MIN_TASKS_SHARING}
    unusual = sum(bool(own - known) for own in telling)
    if count_tasks(samples) >= MIN_SUPPORT and unusual <= MAX_RARE_CAUTION * len(samples):
        return {"words": tuple(sorted(known)), "novelty": 1}
    return {}


def _is_a_remark(text: str) -> bool:
    """Return whether a text is like "Ring the bell", and not a name or a title."""
    return len(text) > 3 if has_han(text) else any(map(str.islower, text.split()[1:]))


def _word_count(text: str) -> int:
    """Return its words. Chinese has no spaces, and about two characters to a word."""
    count = len(text.split())
    if has_han(text):
        count += len(text) // 2
    return count
