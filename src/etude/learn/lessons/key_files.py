"""Files that much of the work opens, and those that one kind of task always does."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import comb

from etude.learn.lessons.events import LogPlace, UserMessage
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import Lesson, conversations_in
from etude.learn.lessons.paths import path_uses
from etude.learn.lessons.prose import code, lesson_name
from etude.skills.cue import Cue
from etude.text.tokens import name_words

MIN_SEEN = 4  # conversations
MIN_SHARE = 0.2  # of all conversations
MIN_SHARE_OF_KIND = 0.75
FALSE_ALARMS = 0.01  # the chance that any word and file go together by luck
MAX_FILES = 2  # of each sort, since each costs tokens in every conversation
MAX_REQUEST = 1000  # characters. What follows is mostly pasted.


def key_file_lessons(history: History) -> Iterator[Lesson]:
    opened: defaultdict[str, list[LogPlace]] = defaultdict(list)
    for stretch in history.stretches:
        for use in path_uses(stretch):
            if not use.exists:
                opened.pop(str(use.path), None)
            elif use.path.suffix:
                opened[str(use.path)].append(use.place)
    files = {path: seen for path, seen in opened.items() if len(conversations_in(seen)) >= MIN_SEEN}
    common = Counter({path: len(conversations_in(seen)) for path, seen in sorted(files.items())})
    for path, count in common.most_common(MAX_FILES):
        if count >= MIN_SHARE * history.conversations:
            words = f"Much of the work here reads {code([path])}."
            yield _lesson(
                path, words, "finding your way in the code", files[path], Cue(brief=words)
            )
    for word, path in _kinds_of_task(history, files)[:MAX_FILES]:
        words = f"A task that mentions {code([word])} nearly always reads {code([path])}."
        yield _lesson(path, words, f"working on {word}", files[path], Cue(request=word))


def _kinds_of_task(history: History, files: dict[str, list[LogPlace]]) -> list[tuple[str, str]]:
    """Return words of requests with the files that go with them, by Fisher's exact test.

    A word must be in the file's own path, so that a lesson holds nobody's words.
    """
    asking: defaultdict[str, set[int]] = defaultdict(set)
    for event in history.events:
        if isinstance(event, UserMessage):
            for word in re.findall(r"[a-z]{3,}", event.text[:MAX_REQUEST].lower()):
                asking[word].add(event.place.conversation)
    pairs = [(word, path) for path in files for word in set(name_words(path)) if word in asking]
    best: dict[str, tuple[float, str]] = {}
    for word, path in pairs:
        opening = conversations_in(files[path])
        both = len(asking[word] & opening)
        chance = _tail(both, len(asking[word]), len(opening), history.conversations)
        is_usual = both >= max(MIN_SEEN, MIN_SHARE_OF_KIND * len(asking[word]))
        if is_usual and chance * len(pairs) < FALSE_ALARMS:
            best[word] = min(best.get(word, (1, "")), (chance, path))
    return [(word, best[word][1]) for word in sorted(best, key=lambda word: (best[word], word))]


def _tail(both: int, first: int, second: int, total: int) -> float:
    """Return the chance that two random sets of these sizes have so much in common, or more."""
    ways = (comb(first, k) * comb(total - first, second - k) for k in range(both, second + 1))
    return sum(ways) / comb(total, second)


def _lesson(path: str, words: str, use: str, seen: Sequence[LogPlace], cue: Cue) -> Lesson:
    return Lesson(
        name=lesson_name("read", [cue.request, path]),
        identity=["file", path, cue.request],
        when=f"you are {use}",
        do=f"read {code([path])}",
        words=words,
        use=use,
        cue=cue,
        seen=seen,
        summary="It was opened",
    )
