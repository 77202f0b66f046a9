"""Finding values in plain text, by their form and what stands around them."""

import re
from collections.abc import Iterator
from functools import lru_cache

from etude.text import lexicon
from etude.text.dates import DAY_OF_YEAR
from etude.text.stemming import singular, stems
from etude.text.tokens import ALPHANUMERIC, HAN, LETTER, has_han, name_words, words
from etude.text.values import CHUNK, DATE, EMAIL, NUMBER, TIME

_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]+(?:[-']?[A-Z][a-zß-ÿ]+)?"

MAX_REMEMBERED = 4000  # characters

LIKE = "code like"
"""The form whose `prefix` is a whole pattern, from `mask_of`."""
_MASKS = {"a": "[a-z]++", "A": "[A-Z]++", "9": r"\d++"}

FORMS = {
    "email address": EMAIL,
    "date": DATE,
    "day of the year": f"(?i:{DAY_OF_YEAR.pattern})",
    "time of day": rf"(?i:{TIME})|\d\d?:\d\d",
    "digits": r"\d+",
    "number": NUMBER,
    "number in groups": r"\+?\(?\d{1,4}\)?(?:[ -]\d{2,5}){2,4}",
    "code in capitals": r"[A-Z0-9]+",
    "code": rf"(?=[^\s{HAN}]{{0,60}}[\d_]){CHUNK}",
    "full name": rf"{_NAME}(?: {_NAME})+",
    "name": rf"{_NAME}(?: {_NAME})*",
    "word": rf"{CHUNK}|[{HAN}]+",
    "text": r"\S[^\n]{0,500}?",
    LIKE: "(?!)",
}
"""From the narrowest to the widest."""

_BEFORE = [
    re.compile(rf"(?:{LETTER}+[^\w]*){{{count}}}$|[{HAN}]{{{count + 1}}}\W*$") for count in (1, 2)
] + [re.compile(r"[^\w\s]\s?$")]
_AFTER = [re.compile(r"\s?[^\w\s]"), re.compile(rf"\W*(?:{LETTER}+|[{HAN}])")]
_LABELLED = re.compile(
    rf"(?P<label>(?<!{ALPHANUMERIC})(?:{LETTER}\w{{0,40}}|[{HAN}]{{2}})(?:\s?[:=：]\s?| )[#$€£¥]?"
    r"|[#$€£¥(\[])"
    rf"(?=(?P<value>{NUMBER}(?![-./@]?{ALPHANUMERIC})|{CHUNK}|[{HAN}]+))"
)
_SEPARATORS = (r"\||\t", r" {2,}", r",")
_NOISE = lexicon.regex("fields.noise")


def find(text: str, form: str, before: str, after: str, prefix: str, length: int) -> list[str]:
    """Return each value of a form, in order. A `length` of 0 is any; a newline is a line's edge."""
    search = _remembered if len(text) <= MAX_REMEMBERED else _matches
    matches = search(_pattern(form, before, after, prefix, has_han(text)), text)
    return [match for match in matches if not length or len(match) == length]


def _matches(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(pattern.findall(text)))


# A conversation's earlier messages are searched again at each of its turns.
_remembered = lru_cache(maxsize=4096)(_matches)


@lru_cache(maxsize=4096)
def _pattern(form: str, before: str, after: str, prefix: str, for_han: bool) -> re.Pattern[str]:
    line_start = "^" if before.startswith("\n") else ""
    literal = re.escape(before.lstrip("\n"))
    left = f"{line_start}(?i:{literal})"
    right = "$" if after == "\n" else f"(?i:{re.escape(after)})"
    if not before or re.match(LETTER, before):
        left = rf"(?<!{ALPHANUMERIC})(?<!{ALPHANUMERIC}[-./@]){left}"
    if not after:
        right = "$" if form == "text" else rf"(?![-./@]?{ALPHANUMERIC})"
    value = f"{re.escape(prefix)}(?:{FORMS[form]})"
    if form == LIKE:
        value = "".join(_MASKS.get(c, re.escape(c)) for c in prefix) or "(?!)"
    pattern = f"{left}({value}){right}"
    # Compiling a range visits each of its characters, and learning compiles hundreds of patterns.
    return re.compile(pattern if for_han else pattern.replace(HAN, "字"), re.MULTILINE)


def mask_of(value: str) -> str:
    """Return a value's shape, with each run of a class as one character: `a_9` for `ann_42`."""
    for letter, run in _MASKS.items():
        value = re.sub(run, letter, value)
    return value


def cells(line: str) -> list[str]:
    """Return the columns of a table's line, split at the widest kind of separator that it has."""
    separator = next((kind for kind in _SEPARATORS if re.search(kind, line)), " ")
    return [cell.strip() for cell in re.split(separator, line.strip(" |"))]


def surroundings(text: str, value: str) -> Iterator[tuple[str, str]]:
    """Yield what stands before and after a value in a text, in the forms that `find` takes."""
    for match in list(re.finditer(re.escape(value), text))[:3]:
        line_before = text[: match.start()].rpartition("\n")[2][-60:]
        line_after = text[match.end() :].partition("\n")[0][:60]
        befores = [m.group() for pattern in _BEFORE if (m := pattern.search(line_before))]
        afters = [m.group() for pattern in _AFTER if (m := pattern.match(line_after))]
        for after in ["", *(afters if line_after else ["\n"])]:
            for before in [*(befores if line_before else ["\n"]), ""]:
                yield before, after


def labels_in(text: str) -> list[tuple[str, str, str]]:
    """Return ways to `find` the values of a text: after "key:", after a word, or by column."""
    labels = []
    for match in _LABELLED.finditer(text):
        before, value = match.group("label"), match.group("value")
        form = "number" if re.fullmatch(NUMBER, value) else "word"
        if re.search(r"[:=：(\[]", before) or re.search(r"\d", value):
            labels.append((form, before, ""))
        if before.rstrip().endswith((":", "=", "：")) and form == "word":
            rest = re.match(r"[^,;|()\n，]*?(?= \w+=|[,;|()\n，]|$)", text[match.start("value") :])
            if rest and " " in rest.group().strip():
                end = text[match.start("value") + rest.end() :]
                after = re.match(r" \w+=|[^\n]", end)
                labels.append(("text", before, after.group() if after else ""))
    labels += [
        ("number", "", unit) for unit in re.findall(r"\d( ?%| ?[A-Za-z]{1,3}\b|[元个件天])", text)
    ]
    if re.match(rf"\W{{0,3}}{CHUNK}", text) and "\n" not in text.strip():
        lead = re.match(r"\W{0,3}", text)
        labels.append(("word", "\n" + (lead.group() if lead else ""), ""))
    return list(dict.fromkeys(labels))


def gist(text: str, values: str = "") -> str:
    """Return what a message says, without the names, numbers and given values that vary in it."""
    given = set(words(values))
    chunks = re.findall(rf"{CHUNK}|[{HAN}]", text[:2000])
    plain = [chunk for chunk in chunks if not re.search(r"[\d@/]", chunk)]
    kept = [word for word in words(" ".join(plain)) if not _NOISE.fullmatch(word)]
    return " ".join([word for word in kept if word not in given][:20])


def share_mentioned(value: str, texts: tuple[str, ...]) -> float:
    """Return the share of a value's words that the texts use. An id counts only if whole."""
    parts = _parts(value)
    if not parts:
        return 0
    vocabulary, run_together = _vocabulary(texts)
    whole = "".join(parts)
    if len(whole) > 4 and whole in run_together:
        return 1
    if any(part.isdigit() for part in parts):
        return float(all(part in vocabulary for part in parts))
    return sum(part in vocabulary for part in parts) / len(parts)


@lru_cache(maxsize=16384)
def _parts(value: str) -> tuple[str, ...]:
    return tuple(singular(word) for word in name_words(value[:200]))


@lru_cache(maxsize=1024)
def _vocabulary(texts: tuple[str, ...]) -> tuple[frozenset[str], str]:
    said = [stem for text in texts for stem in stems(text)]
    return frozenset(said), "".join(said)
